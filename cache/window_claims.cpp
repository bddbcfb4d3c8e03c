#include "cache/window_claims.hpp"

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"

namespace troupe {

bool window_claims::admit(const claim_request& request, int spare_blocks, cache_news& news) {
  try {
    if (!claims_.contains(request.sequence) && !open(request, spare_blocks)) {
      return false;
    }
  } catch (const error& failure) {
    news.failures.push_back({request.sequence, failure.info()});
    return true;
  }
  const claim& held = claims_.at(request.sequence);
  news.grants.push_back({request.sequence, held.blocks});
  news.ready.push_back({.sequence = request.sequence,
                        .cached_tokens = held.sealed_length,
                        .copies = held.copies,
                        .ring = held.ring});
  return true;
}

void window_claims::seal(const seal_notice& notice) {
  claim& held = claims_.at(notice.sequence);
  held.sealed_length = notice.length;
  held.copies.clear();
}

/// The stream has had the last token, so all before it are computed, sealed or not.
commit_result window_claims::commit(context_commit order) {
  if (lost_.contains(order.sequence)) {
    return contexts_.commit(order,
                            {.content = slid(std::move(order.content)), .scope = order.scope});
  }
  const auto found = claims_.find(order.sequence);
  if (found == claims_.end()) {
    return {order.sequence,
            {error_kind::internal, "the device failed as the answer ended, so nothing was kept"}};
  }
  const claim& held = found->second;
  order.content.window = held.ring.window;
  context_snapshot state{.content = slid(std::move(order.content)), .scope = order.scope};
  const bool has_answer = order.revision != 0;
  state.kv_tokens = static_cast<int>(state.content.tokens.size()) - static_cast<int>(has_answer);
  state.blocks = held.ring.remaining(held.blocks, state.content.window, state.kv_tokens);
  return contexts_.commit(order, std::move(state));
}

void window_claims::release(const claim_release& leaving) {
  if (!leaving.will_resume && lost_.erase(leaving.sequence) == 0) {
    contexts_.let_go(claims_.extract(leaving.sequence).mapped().hold);
  }
}

void window_claims::lose_kv() {
  for (const auto& [sequence, held] : std::exchange(claims_, {})) {
    contexts_.let_go(held.hold);
    lost_.insert(sequence);
  }
}

bool window_claims::open(const claim_request& request, int spare_blocks) {
  token_window window = request.window.shape;
  contexts_.check_window(window);
  const context_snapshot none;
  const bool is_lost = lost_.contains(request.sequence);
  const context_snapshot& origin =
      request.context.empty() || is_lost
          ? none
          : contexts_.unchanged(request.context, request.window.revision);
  if (origin.kv_tokens == 0) {
    window.dropped = 0;
  }
  const int cached = std::min(origin.kv_tokens, static_cast<int>(request.tokens.size()) - 1);
  const int shared = window.place(cached, block_tokens_) / block_tokens_;
  const int fixed = std::max(shared, divide_up(window.keep, block_tokens_));
  const int fresh = std::min(window.blocks_for(request.window.max_length - 1, block_tokens_),
                             fixed + window_ring::circle_blocks(window, block_tokens_)) -
                    shared;
  if (!contexts_.has_quota_for(fresh) && !claims_.empty()) {
    if (is_lost) {
      return false;
    }
    throw error(error_kind::queue_full,
                "other requests on windows hold the contexts' share of the KV cache; try again "
                "shortly");
  }
  contexts_.check_quota_for(fresh);
  if (fresh > spare_blocks) {
    return false;
  }

  const auto sources = std::span(origin.blocks).first(window.blocks_for(cached, block_tokens_));
  auto [hold, blocks] = contexts_.hold_with_new(sources, fresh);
  lost_.erase(request.sequence);
  claim& held = claims_[request.sequence] = {
      .ring = {window, block_tokens_, fixed}, .sealed_length = cached, .hold = hold};
  if (std::ssize(sources) > shared) {
    held.copies.push_back({blocks[shared], blocks[shared + 1]});
    blocks.erase(blocks.begin() + shared);
  }
  held.blocks = std::move(blocks);
  return true;
}

}  // namespace troupe
