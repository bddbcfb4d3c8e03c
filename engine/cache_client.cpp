#include "engine/cache_client.hpp"

#include <algorithm>
#include <utility>

#include "base/assert.hpp"

namespace troupe {

bool cache_client::is_window_leaving() const {
  return std::ranges::any_of(leaving_, [](const auto& entry) { return entry.second.has_window; });
}

void cache_client::seal(seal_notice notice, bool frees) {
  order_.seals.push_back(std::move(notice));
  if (frees) {
    note_return();
  }
}

void cache_client::release(const claim_release& leaving) {
  order_.releases.push_back(leaving);
  note_return();
}

void cache_client::lose_kv() {
  order_.loses_kv = true;
  note_return();
}

void cache_client::end_lingering(sequence_id sequence) {
  if (const auto found = leaving_.find(sequence); found != leaving_.end()) {
    found->second.lingers = false;
  }
}

void cache_client::release_leavers(std::uint64_t done_steps) {
  for (auto next = leaving_.begin(); next != leaving_.end();) {
    if (next->second.last_step > done_steps || next->second.lingers) {
      ++next;
      continue;
    }
    release({next->first});
    next = leaving_.erase(next);
  }
}

cache_order cache_client::take_order() {
  TROUPE_ASSERT(!awaits_answer_);
  awaits_answer_ = order_.asks();
  has_unsent_return_ = false;
  return std::exchange(order_, {});
}

void cache_client::hear(const cache_news& news, bool is_running) {
  if (news.has_more_room) {
    refusal_.reset();
  }
  if (!news.is_answer) {
    return;
  }
  TROUPE_ASSERT(awaits_answer_);
  awaits_answer_ = false;
  if (news.lack != shortage::none && !has_unsent_return_) {
    refusal_ = {news.refused, is_running, news.lack == shortage::lasting};
  }
}

void cache_client::note_return() {
  refusal_.reset();
  has_unsent_return_ = true;
}

}  // namespace troupe
