#pragma once

#include <span>

#include "cache/block_ledger.hpp"

namespace troupe {

/// Those of a claim's blocks that it holds whole. It has left the earlier ones' sliding parts
/// behind, and the later ones have none yet. Without sliding layers it spans them all.
struct whole_range {
  int first = 0;
  int end = 0;

  block_need need_at(int index) const {
    return index >= first && index < end ? block_need::whole : block_need::bare;
  }

  /// From the first, so that the parts furthest behind are evicted first.
  void leave_before(int index, std::span<const block_id> blocks, block_ledger& ledger) {
    for (; first < index; ++first) {
      ledger.leave_part(blocks[first]);
    }
  }

  /// Stops where room runs out, and says whether it got there.
  bool extend_to(int index, std::span<const block_id> blocks, block_ledger& ledger) {
    for (; end < index && ledger.can_pin(0, 1); ++end) {
      ledger.add_part(blocks[end]);
    }
    return end >= index;
  }

  /// Only past the blocks that hold anything.
  void shorten_to(int index, std::span<const block_id> blocks, block_ledger& ledger) {
    while (end > index) {
      ledger.leave_part(blocks[--end]);
    }
  }
};

}  // namespace troupe
