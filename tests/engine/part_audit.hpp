#pragma once

#include <map>
#include <set>
#include <vector>

#include "cache/cache_manager.hpp"

namespace troupe::test {

/// Works out which sliding parts the claims must hold, and which they may, from nothing but what
/// goes into the cache manager and out.
class part_audit {
public:
  explicit part_audit(const cache_settings& settings) : settings_(settings) {}

  void note(const cache_order& order) {
    for (const seal_notice& notice : order.seals) {
      claims_.at(notice.sequence).sealed_length = notice.length;
    }
    for (const claim_release& leaving : order.releases) {
      claims_.erase(leaving.sequence);
    }
    if (order.loses_kv) {
      has_lost_kv_ = true;
      std::erase_if(claims_, [](const auto& entry) { return entry.second.has_window; });
    }
    for (const claim_request& request : order.claims) {
      const bool has_window = request.window.shape.is_set();
      const bool may_refill = has_lost_kv_ && !request.context.empty();
      claims_[request.sequence] = {.has_window = has_window,
                                   .may_hold_all = request.is_kept || has_window || may_refill};
    }
  }

  void note(const cache_news& news) {
    for (const auto& [sequence, blocks] : news.grants) {
      std::vector<block_id>& own = claims_.at(sequence).blocks;
      own.insert(own.end(), blocks.begin(), blocks.end());
    }
    for (const auto& [sequence, length] : news.reaches) {
      claims_.at(sequence).writable_length = length;
    }
    for (const claim_ready& ready : news.ready) {
      claim& one = claims_.at(ready.sequence);
      one.is_ready = true;
      one.sealed_length = ready.cached_tokens - static_cast<int>(ready.copies.size());
      one.writable_length = ready.writable_length;
    }
  }

  /// With the `others` that are whole, the parts that a step could see or write.
  int least_parts(std::set<block_id> others) const {
    for (const auto& [sequence, one] : claims_) {
      add_window(one, others);
    }
    return static_cast<int>(others.size());
  }

  /// Also all those of claims that load, or that are for a context.
  int most_parts(std::set<block_id> others) const {
    for (const auto& [sequence, one] : claims_) {
      if (one.may_hold_all || !one.is_ready) {
        others.insert(one.blocks.begin(), one.blocks.end());
      }
    }
    return least_parts(std::move(others));
  }

private:
  struct claim {
    bool has_window = false;
    bool may_hold_all = false;
    bool is_ready = false;
    std::vector<block_id> blocks;
    int sealed_length = 0;
    int writable_length = 0;
  };

  void add_window(const claim& one, std::set<block_id>& parts) const {
    const int size = settings_.block_tokens;
    const int first_seen = one.sealed_length / size * size + 1 - settings_.groups.reach;
    for (int index = 0; index < std::ssize(one.blocks); ++index) {
      if ((index + 1) * size > first_seen && index * size < one.writable_length) {
        parts.insert(one.blocks[index]);
      }
    }
  }

  const cache_settings& settings_;
  std::map<sequence_id, claim> claims_;
  bool has_lost_kv_ = false;
};

}  // namespace troupe::test
