#include "text/tokenizer/merge_table.hpp"

#include <bit>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "base/excerpt.hpp"

namespace troupe {
namespace {

std::vector<merge_table::merge> listed_merges(const string_list& halves, const vocabulary& tokens) {
  const auto id_of = [&](std::string_view spelling) {
    if (const auto token = tokens.find(spelling)) {
      return *token;
    }
    throw error("a merge needs " + in_quotes(spelling) + ", which is not in the vocabulary");
  };
  const std::size_t count = halves.size() / 2;
  std::vector<merge_table::merge> merges;
  merges.reserve(count);
  std::string joined;
  merge_table::merge entry;
  for (std::size_t rank = 0; rank < count; ++rank) {
    const auto left = halves[2 * rank];
    const auto right = halves[2 * rank + 1];
    joined.assign(left).append(right);
    // Training numbers the tokens in the order of their merges, which mostly spares a search.
    const bool is_next = !joined.empty() && tokens.spelling_of(entry.joined + 1) == joined;
    entry = {id_of(left), id_of(right), is_next ? entry.joined + 1 : id_of(joined),
             static_cast<std::uint32_t>(rank)};
    merges.push_back(entry);
  }
  return merges;
}

}  // namespace

merge_table::merge_table(const string_list& halves, const vocabulary& tokens)
    : merge_table(listed_merges(halves, tokens)) {}

merge_table::merge_table(std::vector<merge> merges)
    : merges_(std::move(merges)), entry_by_slot_(std::bit_ceil(2 * merges_.size() + 1), no_entry) {
  // A pair that comes twice takes its later rank, as in the tokenizers library.
  for (std::uint32_t entry = 0; entry < merges_.size(); ++entry) {
    entry_by_slot_[slot_of(merges_[entry].left, merges_[entry].right)] = entry;
  }
}

std::size_t merge_table::slot_of(token_id left, token_id right) const {
  // Fibonacci hashing: 2^64 over the golden ratio spreads neighbouring ids over the high bits.
  constexpr std::uint64_t multiplier = 0x9E3779B97F4A7C15;
  const auto pair = static_cast<std::uint64_t>(left) * (max_token_id + 1) + right;
  const auto mask = entry_by_slot_.size() - 1;
  const auto holds_other_pair = [&](std::uint32_t entry) {
    return entry != no_entry && (merges_[entry].left != left || merges_[entry].right != right);
  };
  auto slot = ((pair * multiplier) >> 36) & mask;
  while (holds_other_pair(entry_by_slot_[slot])) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

}  // namespace troupe
