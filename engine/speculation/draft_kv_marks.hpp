#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/ids.hpp"
#include "base/keyed_random.hpp"

namespace troupe {

/// Tells for which tokens each place of a draft model's KV was computed. So that KV is shared as
/// the target's blocks are, but may lag behind them, and no tier or export has to carry it. A
/// collision costs only some bad guesses.
class draft_kv_marks {
public:
  /// The first `length` tokens of a sequence.
  struct prefix {
    int length = 0;
    std::uint64_t hash = 0;

    prefix with(token_id token) const {
      return {length + 1, mix_bits(hash + static_cast<std::uint64_t>(token) + 1)};
    }
  };

  draft_kv_marks(int blocks, int block_tokens)
      : block_tokens_(block_tokens), marks_(static_cast<std::size_t>(blocks) * block_tokens) {}

  /// Extends `known` along `tokens`, as far as the blocks hold their KV.
  prefix follow(prefix known, std::span<const token_id> tokens,
                std::span<const block_id> blocks) const {
    while (known.length < std::ssize(tokens)) {
      const prefix next = known.with(tokens[known.length]);
      if (marks_[place_of(next, blocks)] != mark_of(next)) {
        break;
      }
      known = next;
    }
    return known;
  }

  /// Notes that `more` is being computed after `known`.
  prefix write(prefix known, std::span<const token_id> more, std::span<const block_id> blocks) {
    for (const token_id token : more) {
      known = known.with(token);
      marks_[place_of(known, blocks)] = mark_of(known);
    }
    return known;
  }

private:
  static std::uint32_t mark_of(prefix tokens) {
    return static_cast<std::uint32_t>(tokens.hash) | 1U;
  }

  /// Of their last.
  std::size_t place_of(prefix tokens, std::span<const block_id> blocks) const {
    const int position = tokens.length - 1;
    return static_cast<std::size_t>(blocks[position / block_tokens_]) * block_tokens_ +
           position % block_tokens_;
  }

  int block_tokens_;
  std::vector<std::uint32_t> marks_;
};

}  // namespace troupe
