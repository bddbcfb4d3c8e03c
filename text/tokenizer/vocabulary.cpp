#include "text/tokenizer/vocabulary.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "base/assert.hpp"
#include "base/error.hpp"
#include "base/excerpt.hpp"

namespace troupe {

vocabulary::vocabulary(string_list spellings, std::vector<token_id> ids)
    : spellings_(std::move(spellings)), ids_(std::move(ids)) {
  TROUPE_ASSERT(spellings_.size() == ids_.size());
  if (ids_.empty()) {
    throw error("the vocabulary is empty");
  }
  const auto [lowest, highest] = std::ranges::minmax(ids_);
  TROUPE_ASSERT(lowest >= 0 && highest <= max_token_id);
  entry_by_id_.assign(highest + 1, no_entry);
  entry_by_slot_.assign(std::bit_ceil(2 * ids_.size()), no_entry);

  for (int entry = 0; entry < count(); ++entry) {
    if (std::exchange(entry_by_slot_[slot_of(spellings_[entry])], entry) != no_entry) {
      throw error("the vocabulary lists " + in_quotes(spellings_[entry]) + " twice");
    }
    if (std::exchange(entry_by_id_[ids_[entry]], entry) != no_entry) {
      throw error("the vocabulary gives the id " + std::to_string(ids_[entry]) + " to two tokens");
    }
  }
}

std::size_t vocabulary::slot_of(std::string_view spelling) const {
  const auto mask = entry_by_slot_.size() - 1;
  auto slot = std::hash<std::string_view>{}(spelling)&mask;
  while (entry_by_slot_[slot] != no_entry && spellings_[entry_by_slot_[slot]] != spelling) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

std::optional<token_id> vocabulary::find(std::string_view spelling) const {
  const auto entry = entry_by_slot_[slot_of(spelling)];
  return entry == no_entry ? std::nullopt : std::optional(ids_[entry]);
}

std::string_view vocabulary::spelling_of(token_id token) const {
  if (token < 0 || token >= id_limit() || entry_by_id_[token] == no_entry) {
    return {};
  }
  return spellings_[entry_by_id_[token]];
}

std::size_t longest_sought_bytes(const vocabulary& tokens) {
  constexpr std::size_t limit = 256;
  std::size_t longest = 0;
  for (token_id id = 0; id < tokens.id_limit(); ++id) {
    longest = std::max(longest, tokens.spelling_of(id).size());
    if (longest > limit) {
      throw error("the token " + in_quotes(tokens.spelling_of(id)) +
                  " is longer than the limit of " + std::to_string(limit) + " bytes");
    }
  }
  return longest;
}

}  // namespace troupe
