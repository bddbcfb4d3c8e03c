#pragma once

#include <cstdint>
#include <deque>

#include "engine/step_plan.hpp"

namespace troupe {

/// What is kept for each slot's tenant. The next tenant's starts afresh.
template <class State>
class slot_states {
public:
  State& operator[](slot_ref slot) {
    if (slot.index >= std::ssize(entries_)) {
      entries_.resize(slot.index + 1);
    }
    entry& found = entries_[slot.index];
    if (found.generation != slot.generation) {
      found = {slot.generation, State{}};
    }
    return found.state;
  }

private:
  struct entry {
    std::uint64_t generation = 0;
    State state;
  };

  std::deque<entry> entries_;  ///< So that references last when it grows.
};

}  // namespace troupe
