#include "cache/context_table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/excerpt.hpp"
#include "base/owned_id.hpp"
#include "cache/named_tokens.hpp"
#include "cache/window_ring.hpp"

namespace troupe {
namespace {

std::size_t size_bytes(const context_content& content) {
  std::size_t total = std::span(content.tokens).size_bytes();
  for (const context_turn& turn : content.turns) {
    total += sizeof turn + turn.messages_json.size() + turn.variables_json.size();
  }
  return total;
}

}  // namespace

void context_table::advance_clock(time_point now) {
  now_ = now;
  while (!expiries_.empty() && expiries_.begin()->first <= now) {
    remove(std::string(expiries_.begin()->second));
  }
}

context_reply context_table::carry_out(context_command command) {
  context_reply reply;
  try {
    run(command, reply);
  } catch (const error& failure) {
    reply.failure = failure.info();
  }
  return reply;
}

context_snapshot context_table::with_known_kv(context_snapshot state) const {
  const named_tokens text(settings_, state.scope, state.content.tokens);
  for (int index = 0; state.kv_tokens == index * settings_.block_tokens; ++index) {
    const auto next =
        ledger_.tree().find(text.parent_of(index), text.tokens_of(index, text.size()));
    if (next.tokens > 0) {
      state.blocks.push_back(next.block);
      state.kv_tokens += next.tokens;
    }
  }
  return state;
}

commit_result context_table::commit(const context_commit& order) {
  // What is too long has not kept its parts, and the whole blocks that are left might fit.
  const int computed =
      static_cast<int>(order.content.tokens.size() - (order.revision != 0 ? 1 : 0));
  if (const int blocks = divide_up(computed, settings_.block_tokens);
      ledger_.groups().slides() && blocks > settings_.context_blocks) {
    return {order.sequence, over_quota(blocks).info()};
  }
  return commit(order, with_known_kv({.content = order.content, .scope = order.scope}));
}

commit_result context_table::commit(const context_commit& order, context_snapshot state) {
  const std::string& id = order.label.id;
  try {
    if (order.revision == 0) {
      add(order.label, std::move(state));
    } else if (context& one = find(id); one.state.revision == order.revision) {
      replace(one.state, std::move(state));
    } else {
      throw error(error_kind::conflict,
                  fmt::format("the context '{}' has changed since this request began, so nothing "
                              "was appended; append one request at a time, or fork it",
                              excerpt(without_owner(id))),
                  "context");
    }
  } catch (const error& failure) {
    return {order.sequence, failure.info()};
  }
  return {order.sequence};
}

void context_table::restore_last_block(const std::string& id) {
  if (const auto found = contexts_.find(id); found != contexts_.end()) {
    const context_snapshot& state = found->second.state;
    if (!state.blocks.empty()) {
      publish(state, static_cast<int>(state.blocks.size()) - 1);
    }
  }
}

void context_table::lose_kv() {
  last_loss_ = ++last_number_;
  for (auto& [id, one] : contexts_) {
    count_pins(one.state, -1);
    drop_blocks(one.state);
    one.state.blocks.clear();
    one.state.kv_tokens = 0;
  }
}

bool context_table::lacks_kv(const std::string& id) const {
  const auto found = last_loss_ > 0 ? contexts_.find(id) : contexts_.end();
  return found != contexts_.end() && found->second.state.lacks_kv();
}

void context_table::refill(const std::string& id) {
  if (!lacks_kv(id)) {
    return;
  }
  context_snapshot& state = find(id).state;
  context_snapshot fuller = with_known_kv({.content = state.content, .scope = state.scope});
  const auto is_new = [&](block_id block) { return !pins_.contains(block); };
  if (fuller.kv_tokens > state.kv_tokens &&
      has_quota_for(static_cast<int>(std::ranges::count_if(fuller.blocks, is_new)))) {
    const std::uint64_t revision = state.revision;
    replace(state, std::move(fuller));
    state.revision = revision;
  }
}

const context_snapshot& context_table::unchanged(const std::string& id, std::uint64_t revision) {
  const context_snapshot& state = find(id).state;
  if (state.revision != revision) {
    throw error(error_kind::conflict,
                fmt::format("the window '{}' has changed while this request waited; send it again",
                            excerpt(without_owner(id))),
                "context");
  }
  return state;
}

void context_table::check_window(const token_window& window) const {
  const int blocks = window_ring::most_blocks(window, settings_.block_tokens);
  if (window.is_set() && blocks > settings_.context_blocks) {
    throw error(error_kind::context_length,
                fmt::format("a window of {} tokens takes the KV of {} while it is in use, but "
                            "contexts may take {}; choose a smaller one, or start the server with "
                            "a larger KV cache or a lower --max-model-len",
                            window.size, blocks * settings_.block_tokens,
                            settings_.context_blocks * settings_.block_tokens),
                "window");
  }
}

bool context_table::has_quota_for(int new_blocks) const {
  return pinned_blocks() + new_blocks <= settings_.context_blocks;
}

std::pair<std::uint64_t, std::vector<block_id>> context_table::hold_with_new(
    std::span<const block_id> known, int count) {
  check_quota_for(count);
  if (count > ledger_.available_blocks()) {
    throw error(error_kind::queue_full, "running requests fill the KV cache; try again shortly");
  }
  std::vector<block_id> blocks(known.begin(), known.end());
  std::generate_n(std::back_inserter(blocks), count, [&] { return ledger_.allocate(); });
  const std::uint64_t hold = add_hold(blocks);
  for (const block_id block : std::span(blocks).last(count)) {
    ledger_.drop(block);
  }
  return {hold, std::move(blocks)};
}

void context_table::let_go(std::uint64_t hold) {
  replace(holds_.at(hold), {});
  holds_.erase(hold);
}

void context_table::run(context_command& command, context_reply& reply) {
  switch (command.verb) {
    case context_verb::list:
      for (const auto& [id, one] : contexts_) {
        reply.contexts.push_back(describe(id));
      }
      break;
    case context_verb::show:
      reply.snapshot = find(command.id).state;
      reply.contexts = {describe(command.id)};
      break;
    case context_verb::fork:
      reply.contexts = {add(command.label, find(command.id).state)};
      break;
    case context_verb::rewind:
      rewind(find(command.id), command.tokens);
      reply.contexts = {describe(command.id)};
      break;
    case context_verb::remove:
      remove(command.id);
      break;
    case context_verb::hold:
      reply.snapshot = find(command.id).state;
      reply.hold = add_hold(reply.snapshot.blocks);
      if (reply.snapshot.kv_tokens == 0) {
        reply.snapshot.content.window.dropped = 0;  // See `window_claims`.
      }
      break;
    case context_verb::reserve:
      check_id_is_free(command.label.id);
      check_window(command.content.window);
      std::tie(reply.hold, reply.snapshot.blocks) = hold_with_new(
          {}, command.content.window.blocks_for(command.tokens, settings_.block_tokens));
      break;
    case context_verb::adopt:
      reply.contexts = {adopt(command)};
      break;
    case context_verb::let_go:
      let_go(command.hold);
      break;
  }
}

context_table::context& context_table::find(const std::string& id) {
  const auto found = contexts_.find(id);
  if (found == contexts_.end()) {
    throw error(
        error_kind::not_found,
        fmt::format("there is no context '{}'; it may have expired", excerpt(without_owner(id))),
        "context");
  }
  return found->second;
}

context_info context_table::describe(const std::string& id) const {
  const context& one = contexts_.at(id);
  return {id, static_cast<int>(one.state.content.tokens.size()), one.expiry.value_or(now_) - now_,
          one.state.content.window, one.state.scope.adapter};
}

void context_table::check_id_is_free(const std::string& id) const {
  if (contexts_.contains(id)) {
    throw error(
        error_kind::conflict,
        fmt::format("there is a context '{}' already; delete it first", excerpt(without_owner(id))),
        "id");
  }
  if (is_full()) {
    throw error(error_kind::context_length,
                fmt::format("the server keeps at most {} contexts; delete some", max_contexts));
  }
}

context_info context_table::add(const context_label& label, context_snapshot state) {
  check_id_is_free(label.id);
  context fresh;
  replace(fresh.state, std::move(state));
  if (label.lifetime > duration::zero()) {
    expiries_.emplace(fresh.expiry.emplace(now_ + label.lifetime), label.id);
  }
  contexts_.emplace(label.id, std::move(fresh));
  return describe(label.id);
}

void context_table::rewind(context& one, int tokens) {
  if (tokens < 0 || tokens > std::ssize(one.state.content.tokens)) {
    throw error(fmt::format("'tokens' is {}, but the context has {}", tokens,
                            one.state.content.tokens.size()),
                "tokens");
  }
  context_snapshot shorter = one.state;
  shorter.content = rewound(std::move(shorter.content), tokens);
  shorter.kv_tokens = std::min(shorter.kv_tokens, tokens);
  shorter.blocks.resize(
      shorter.content.window.blocks_for(shorter.kv_tokens, settings_.block_tokens));
  replace(one.state, std::move(shorter));
}

void context_table::remove(const std::string& id) {
  context& one = find(id);
  replace(one.state, {});
  if (one.expiry) {
    expiries_.erase({*one.expiry, id});
  }
  contexts_.erase(id);
}

std::uint64_t context_table::add_hold(std::vector<block_id> blocks) {
  context_snapshot held;
  replace(held, {.blocks = std::move(blocks)});
  holds_.emplace(++last_number_, std::move(held));
  return last_number_;
}

/// Nothing proves that such KV belongs to its tokens, so it gets a scope of its own.
context_info context_table::adopt(context_command& command) {
  context_snapshot state{.content = std::move(command.content),
                         .scope = {.private_name = fmt::format("import {}", ++last_number_)}};
  if (command.hold > last_loss_) {
    state.kv_tokens = command.tokens;
    state.blocks = holds_.at(command.hold).blocks;
  }
  context_info made = add(command.label, std::move(state));
  publish(find(made.id).state, 0);
  return made;
}

void context_table::publish(const context_snapshot& state, int first_block) {
  if (state.content.window.is_set()) {
    return;
  }
  const named_tokens text(settings_, state.scope, state.content.tokens);
  for (int index = first_block; index < std::ssize(state.blocks); ++index) {
    ledger_.publish(text.parent_of(index), text.tokens_of(index, state.kv_tokens),
                    state.blocks[index]);
  }
}

/// Every change of a context or a hold comes through here.
void context_table::replace(context_snapshot& state, context_snapshot next) {
  const std::size_t bytes = content_bytes_ - size_bytes(state.content) + size_bytes(next.content);
  if (bytes > max_content_bytes) {
    throw error(error_kind::context_length,
                fmt::format("all contexts together may have {} MiB of tokens and messages; delete "
                            "some",
                            max_content_bytes >> 20));
  }
  count_pins(next, 1);
  count_pins(state, -1);
  if (const std::size_t blocks = pins_.size(); std::cmp_greater(blocks, settings_.context_blocks)) {
    count_pins(state, 1);
    count_pins(next, -1);
    check_quota(blocks);
  }
  content_bytes_ = bytes;
  for (const block_id block : next.blocks) {
    ledger_.use(block);
  }
  drop_blocks(state);
  state = std::move(next);
  state.revision = ++last_number_;
}

void context_table::drop_blocks(const context_snapshot& state) {
  std::for_each(state.blocks.rbegin(), state.blocks.rend(),
                [&](block_id block) { ledger_.drop(block); });
}

void context_table::count_pins(const context_snapshot& state, int change) {
  for (const block_id block : state.blocks) {
    pins_[block] += change;
    if (pins_[block] == 0) {
      pins_.erase(block);
    }
  }
}

void context_table::check_quota(std::size_t blocks) const {
  if (std::cmp_greater(blocks, settings_.context_blocks)) {
    throw over_quota(blocks);
  }
}

error context_table::over_quota(std::size_t blocks) const {
  return error(error_kind::context_length,
               fmt::format("contexts would take the KV of {} tokens, but may take {}; {}start "
                           "the server with a larger KV cache or a lower --max-model-len",
                           blocks * settings_.block_tokens,
                           settings_.context_blocks * settings_.block_tokens,
                           contexts_.empty() ? "" : "delete some, or "));
}

}  // namespace troupe
