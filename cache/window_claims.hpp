#pragma once

#include <map>
#include <set>

#include "cache/cache_order.hpp"
#include "cache/context_table.hpp"

namespace troupe {

/// The claims of sequences that make or continue a window. Their KV depends on tokens that are
/// gone, so it can be neither shared nor computed again. Each therefore gets all its blocks at
/// once, out of the contexts' quota, and keeps them while it is paused. A window that has lost its
/// KV begins anew with the tokens that it holds.
class window_claims {
public:
  window_claims(context_table& contexts, int block_tokens)
      : contexts_(contexts), block_tokens_(block_tokens) {}

  bool contains(sequence_id sequence) const {
    return claims_.contains(sequence) || lost_.contains(sequence);
  }
  bool empty() const { return claims_.empty() && lost_.empty(); }

  /// Adds the grant or the failure to `news`, unless it would take more than `spare_blocks`.
  bool admit(const claim_request& request, int spare_blocks, cache_news& news);

  void seal(const seal_notice& notice);
  commit_result commit(context_commit order);
  void release(const claim_release& leaving);
  void lose_kv();

private:
  struct claim {
    window_ring ring;
    std::vector<block_id> blocks;
    int sealed_length = 0;
    std::vector<block_copy> copies;
    std::uint64_t hold = 0;
  };

  bool open(const claim_request& request, int spare_blocks);

  context_table& contexts_;
  int block_tokens_;
  std::map<sequence_id, claim> claims_;
  std::set<sequence_id> lost_;  ///< They have had a claim, and hold nothing now.
};

}  // namespace troupe
