#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "cache/cache_order.hpp"

namespace troupe {

/// The scheduler's side of its dealings with the cache manager. One question is open at a time, and
/// a refusal stands until something has been given back.
class cache_client {
public:
  /// While it is true, nothing is sent.
  bool awaits_answer() const { return awaits_answer_; }
  bool has_question() const { return order_.asks(); }

  bool is_growth_refused() const { return refusal_ && refusal_->is_growth; }
  bool is_refused(sequence_id sequence) const { return refusal_ && refusal_->sequence == sequence; }

  /// Whether only a preemption could end the refusal.
  bool is_exhausted() const { return refusal_ && refusal_->is_lasting && leaving_.empty(); }

  /// Whether the sequence has ended, but its blocks have not gone back yet.
  bool is_leaving(sequence_id sequence) const { return leaving_.contains(sequence); }

  /// Whether one of those still holds some of the contexts' quota.
  bool is_window_leaving() const;

  /// It `frees` the source of a copy, or sliding parts.
  void seal(seal_notice notice, bool frees);
  void commit(context_commit order) { order_.commits.push_back(std::move(order)); }
  void bequeath(const claim_bequest& bequest) { order_.bequests.push_back(bequest); }
  /// For a sequence that no open step names.
  void release(const claim_release& leaving);

  void lose_kv();

  /// The blocks go back once `last_step`, the last that names them, is done and the sequence no
  /// longer lingers.
  void leave(sequence_id sequence, std::uint64_t last_step, bool lingers, bool has_window = false) {
    leaving_[sequence] = {last_step, lingers, has_window};
  }
  void end_lingering(sequence_id sequence);
  void release_leavers(std::uint64_t done_steps);

  void ask_for_block(sequence_id sequence) { order_.growth.push_back(sequence); }
  void ask_for_parts(const claim_reach& wanted) { order_.reaches.push_back(wanted); }
  void wish_for_blocks(const claim_reach& wanted) { order_.wishes.push_back(wanted); }
  void ask_for_claim(claim_request request) { order_.claims.push_back(std::move(request)); }

  cache_order take_order();

  /// `is_running` tells whether the news' refused sequence had asked to grow.
  void hear(const cache_news& news, bool is_running);

private:
  struct refusal {
    sequence_id sequence;
    bool is_growth = false;
    bool is_lasting = false;
  };

  struct leaver {
    std::uint64_t last_step = 0;
    bool lingers = false;
    bool has_window = false;
  };

  void note_return();

  cache_order order_;
  std::map<sequence_id, leaver> leaving_;
  std::optional<refusal> refusal_;
  bool awaits_answer_ = false;
  bool has_unsent_return_ = false;
};

}  // namespace troupe
