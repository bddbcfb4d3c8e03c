#include "actors/context_client.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <caf/send.hpp>

#include "actors/blocking_request.hpp"
#include "base/owned_id.hpp"

namespace troupe {
namespace {

class block_hold final : public held_context {
public:
  block_hold(const replica& home, context_command command)
      : cache_(home.cache),
        blocks_(*home.blocks),
        granted_(command_contexts(home, std::move(command))) {}

  ~block_hold() override {
    caf::anon_send(cache_, context_command{.verb = context_verb::let_go, .hold = granted_.hold});
  }

  const context_content& content() const override { return granted_.snapshot.content; }
  int kv_tokens() const override { return granted_.snapshot.kv_tokens; }

  void read_block(int index, std::span<std::byte> into) const override {
    blocks_.read_block(granted_.snapshot.blocks.at(index), into);
  }

  std::uint64_t number() const { return granted_.hold; }
  bool is_adapted() const { return !granted_.snapshot.scope.adapter.empty(); }

  void write_blocks(const context_service::block_filler& fill) const {
    std::vector<std::byte> bytes(blocks_.block_bytes());
    int index = 0;
    for (const block_id block : granted_.snapshot.blocks) {
      fill(index++, bytes);
      blocks_.write_block(block, bytes);
    }
  }

private:
  cache_actor cache_;
  block_access& blocks_;
  context_reply granted_;
};

}  // namespace

context_reply command_contexts(const replica& home, context_command command) {
  auto reply = ask<context_reply>(home.cache, std::move(command));
  if (!reply.failure.message.empty()) {
    throw error(std::move(reply.failure));
  }
  return reply;
}

/// A replica that has ended has taken its contexts with it.
std::vector<context_info> context_client::list() {
  std::vector<context_info> all;
  bool is_answered = false;
  for (const replica& each : replicas_) {
    if (auto reply =
            try_to_ask<context_reply>(each.cache, context_command{.verb = context_verb::list})) {
      is_answered = true;
      std::ranges::move(reply->contexts, std::back_inserter(all));
    }
  }
  if (!is_answered) {
    throw error(error_kind::unavailable, "the model has stopped");
  }
  std::ranges::sort(all, {}, &context_info::id);
  return all;
}

shown_context context_client::show(const std::string& id) {
  context_reply reply = command_contexts(home_of(id), {.verb = context_verb::show, .id = id});
  return {reply.contexts.at(0), std::move(reply.snapshot.content.tokens)};
}

context_info context_client::fork(const std::string& id, const context_label& copy) {
  const int home = directory_.home_of(id);
  const auto site = directory_.reserve(copy.id, 0, home);
  if (site->replica != home) {
    show(id);  // That there is no origin comes first.
    throw error(error_kind::conflict,
                fmt::format("there is a context '{}' already, or it is being made; delete it first",
                            without_owner(copy.id)),
                "id");
  }
  return command_contexts(replicas_[home], {.verb = context_verb::fork, .id = id, .label = copy})
      .contexts.at(0);
}

context_info context_client::rewind(const std::string& id, int tokens) {
  return command_contexts(home_of(id), {.verb = context_verb::rewind, .id = id, .tokens = tokens})
      .contexts.at(0);
}

void context_client::remove(const std::string& id) {
  command_contexts(home_of(id), {.verb = context_verb::remove, .id = id});
}

std::unique_ptr<held_context> context_client::hold(const std::string& id) {
  auto held = std::make_unique<block_hold>(home_of(id),
                                           context_command{.verb = context_verb::hold, .id = id});
  if (held->is_adapted()) {
    throw error("a context of an adapter cannot be exported, since an export names only the model");
  }
  return held;
}

context_info context_client::import(const context_label& label, context_content content,
                                    int kv_tokens, const block_filler& fill) {
  const auto site = directory_.reserve(label.id, kv_tokens);
  const replica& home = replicas_[site->replica];
  const block_hold room(home, {.verb = context_verb::reserve,
                               .label = label,
                               .tokens = kv_tokens,
                               .content = {.window = content.window}});
  room.write_blocks(fill);
  return command_contexts(home, {.verb = context_verb::adopt,
                                 .label = label,
                                 .tokens = kv_tokens,
                                 .content = std::move(content),
                                 .hold = room.number()})
      .contexts.at(0);
}

}  // namespace troupe
