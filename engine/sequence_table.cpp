#include "engine/sequence_table.hpp"

#include <algorithm>
#include <utility>

#include "base/assert.hpp"

namespace troupe {
namespace {

constexpr auto id_of = [](const sequence_table::entry& sequence) { return sequence->spec.id; };

}  // namespace

scheduled_sequence* sequence_table::find(sequence_id id) const {
  const auto place = place_of(id);
  return place != end() && id_of(*place) == id ? place->get() : nullptr;
}

scheduled_sequence* sequence_table::first_after(sequence_id id) const {
  const auto place = std::ranges::upper_bound(entries_, id, {}, id_of);
  return place != end() ? place->get() : nullptr;
}

sequence_table::entry sequence_table::extract(sequence_id id) {
  const auto place = place_of(id);
  if (place == end() || id_of(*place) != id) {
    return nullptr;
  }
  entry sequence = std::move(entries_[place - begin()]);
  entries_.erase(place);
  return sequence;
}

void sequence_table::insert(entry sequence) {
  const auto place = place_of(id_of(sequence));
  TROUPE_ASSERT(place == end() || id_of(*place) != id_of(sequence));
  entries_.insert(place, std::move(sequence));
}

/// Where the sequence is, or would be.
std::deque<sequence_table::entry>::const_iterator sequence_table::place_of(sequence_id id) const {
  auto place = begin() + std::min(likely_index_, size());
  if (place == end() || id_of(*place) != id) {
    place = std::ranges::lower_bound(entries_, id, {}, id_of);
  }
  likely_index_ = place - begin() + 1;
  return place;
}

}  // namespace troupe
