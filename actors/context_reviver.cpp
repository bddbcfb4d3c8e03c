#include "actors/context_reviver.hpp"

#include <climits>

#include "actors/blocking_request.hpp"

namespace troupe {
namespace {

/// Outlives its reader, as a sink may be called late.
struct stream_end {
  std::mutex mutex;
  std::condition_variable_any reached;
  std::optional<bool> is_internal_failure;

  void hear(const stream_event& event) {
    const auto* failure = std::get_if<error_info>(&event);
    const auto* delta = std::get_if<choice_delta>(&event);
    if (failure != nullptr || (delta != nullptr && delta->summary)) {
      const std::scoped_lock lock(mutex);
      is_internal_failure = failure != nullptr && failure->kind == error_kind::internal;
      reached.notify_one();
    }
  }
};

context_reply look_up(const replica& home, context_command command) {
  return try_to_ask<context_reply>(home.cache, std::move(command)).value_or(context_reply{});
}

}  // namespace

context_reviver::context_reviver(generation_service& service, const replica_list& replicas)
    : service_(service),
      replicas_(replicas),
      thread_([this](const std::stop_token& stop) { work(stop); }) {}

void context_reviver::look_again() {
  const std::scoped_lock lock(mutex_);
  is_wanted_ = true;
  woken_.notify_one();
}

void context_reviver::work(const std::stop_token& stop) {
  const auto await_wish = [&] {
    std::unique_lock lock(mutex_);
    return woken_.wait(lock, stop, [&] { return std::exchange(is_wanted_, false); });
  };
  while (await_wish()) {
    for (const replica& home : replicas_) {
      for (const context_info& one : look_up(home, {.verb = context_verb::list}).contexts) {
        if (one.adapter.empty() && !harmful_.contains(one.id) && !stop.stop_requested()) {
          revive(home, one.id, stop);
        }
      }
    }
  }
}

void context_reviver::revive(const replica& home, const std::string& id,
                             const std::stop_token& stop) {
  const context_snapshot state = look_up(home, {.verb = context_verb::show, .id = id}).snapshot;
  if (!state.lacks_kv()) {
    return;
  }
  generation_request request{.max_tokens = 1,
                             .cache_salt = state.scope.salt,
                             .owner = state.scope.owner,
                             .context = id,
                             .priority = INT_MAX,
                             .arrival = steady_clock::now()};
  request.prompts.emplace_back(std::vector<token_id>{});
  const auto end = std::make_shared<stream_end>();
  const auto handle =
      service_.open(std::move(request), [end](const stream_event& event) { end->hear(event); });
  std::unique_lock lock(end->mutex);
  if (end->reached.wait(lock, stop, [&] { return end->is_internal_failure.has_value(); }) &&
      *end->is_internal_failure) {
    harmful_.insert(id);
  }
}

}  // namespace troupe
