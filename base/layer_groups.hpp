#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.hpp"

namespace troupe {

/// A model's layers in groups of one size, so that one pool of pages serves them all. A page holds
/// a block's positions in the layers of one group. The pages of the sliding groups are the block's
/// sliding part, which it can lose. Without one it is bare, and otherwise whole.
struct layer_groups {
  int full = 1;     ///< Groups that see everything. They come first.
  int sliding = 0;  ///< If there are none, there is one group, and a block is its own page.
  int reach = 0;    ///< The widest of the sliding layers' windows.

  constexpr bool slides() const { return sliding > 0; }
  constexpr int count() const { return full + sliding; }

  /// The first block that has to be whole for a sequence to go on from anywhere in the block of
  /// `position`.
  constexpr int first_whole_block(int position, int block_tokens) const {
    const int first_seen = position - position % block_tokens + 1 - reach;
    return slides() ? std::max(0, first_seen) / block_tokens : 0;
  }

  /// So many from that one on are enough for any step.
  constexpr int most_whole_blocks(int step_tokens, int block_tokens) const {
    return divide_up(reach, block_tokens) + divide_up(step_tokens, block_tokens) + 1;
  }

  constexpr std::int64_t pages_for(std::int64_t blocks, std::int64_t whole_blocks) const {
    return blocks * full + whole_blocks * sliding;
  }

  /// What a sequence of `tokens` needs to reach its end.
  constexpr std::int64_t pages_of_sequence(int tokens, int step_tokens, int block_tokens) const {
    const int blocks = divide_up(tokens, block_tokens);
    return pages_for(blocks, std::min(blocks, most_whole_blocks(step_tokens, block_tokens)));
  }
};

}  // namespace troupe
