#pragma once

#include "actors/block_feed.hpp"
#include "actors/replica.hpp"
#include "cache/named_tokens.hpp"

namespace troupe {

/// Borrows a few blocks at a time from a cache manager, and copies them on the calling thread. A
/// block has the same bits on every replica, so it takes them from whichever has them.
class cache_feed final : public block_feed {
public:
  /// The request's fingerprint has been checked.
  cache_feed(const replica_list& replicas, const cache_settings& settings,
             const prefill_request& request);

  feed_piece next(std::size_t max_bytes) override;

private:
  feed_piece take_from(const replica& lender, std::size_t max_bytes);
  block_loan borrow(const replica& lender, int count) const;
  void append_frame(block_access& device, block_id block, std::string& frames);

  const replica_list& replicas_;
  std::size_t lender_ = 0;  ///< The replica that had the last blocks, which is asked first.
  named_tokens here_;
  /// Names on the wire always cover the model's files, and those here only if a tier needs that.
  named_tokens on_wire_;
  int next_block_;
  std::string secret_;
};

}  // namespace troupe
