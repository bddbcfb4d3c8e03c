#pragma once

#include <cstdint>
#include <vector>

#include "base/ids.hpp"
#include "text/tokenizer/string_list.hpp"
#include "text/tokenizer/vocabulary.hpp"

namespace troupe {

/// Which neighbouring tokens join, and in what order.
class merge_table {
public:
  struct merge {
    token_id left = -1;
    token_id right = -1;
    token_id joined = -1;
    std::uint32_t rank = 0;  ///< The lowest goes first, and of equal ones the leftmost.
  };

  /// `halves` holds the left and then the right spelling of each merge, by rank. Throws `error`
  /// for a merge with a token that `tokens` lacks.
  merge_table(const string_list& halves, const vocabulary& tokens);
  explicit merge_table(std::vector<merge> merges);

  /// Null if the two do not join.
  const merge* find(token_id left, token_id right) const {
    const auto entry = entry_by_slot_[slot_of(left, right)];
    return entry == no_entry ? nullptr : &merges_[entry];
  }

private:
  static constexpr std::uint32_t no_entry = UINT32_MAX;

  /// The slot that holds the pair, or the empty one where it belongs.
  std::size_t slot_of(token_id left, token_id right) const;

  std::vector<merge> merges_;
  std::vector<std::uint32_t> entry_by_slot_;  ///< Open addressing, at most half full.
};

}  // namespace troupe
