#pragma once

#include <deque>
#include <memory>

#include "engine/scheduled_sequence.hpp"

namespace troupe {

/// Sequences by id, from the oldest. One keeps its address as it goes from table to table.
///
/// Each step walks all that run several times, which in a tree took most of the scheduler's time.
class sequence_table {
public:
  using entry = std::unique_ptr<scheduled_sequence>;

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  std::size_t size() const { return entries_.size(); }

  // These give null if there is none.
  scheduled_sequence* find(sequence_id id) const;
  scheduled_sequence* first_after(sequence_id id) const;
  entry extract(sequence_id id);

  bool contains(sequence_id id) const { return find(id) != nullptr; }
  void insert(entry sequence);

private:
  std::deque<entry>::const_iterator place_of(sequence_id id) const;

  std::deque<entry> entries_;  ///< Those that wait mostly come at the back and leave at the front.
  /// A step names its sequences in order, so the one after the last found is tried first.
  mutable std::size_t likely_index_ = 0;
};

}  // namespace troupe
