#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cache/context.hpp"

namespace troupe {

/// A context as it was when it was asked for. Its KV stays for as long as this does, which must be
/// no longer than the service. Destroying it does not block.
class held_context {
public:
  virtual ~held_context() = default;

  virtual const context_content& content() const = 0;

  /// How many of the first tokens have KV. The rest is computed when the context is next used.
  virtual int kv_tokens() const = 0;

  /// In the layout of `block_access`. See `token_window::place` for what is this context's.
  virtual void read_block(int index, std::span<std::byte> into) const = 0;
};

struct shown_context {
  context_info info;
  std::vector<token_id> tokens;
};

/// All but making a context and appending to one, which are generations. Any thread may call. Calls
/// wait for an actor, and throw `error`.
class context_service {
public:
  using block_filler = std::function<void(int index, std::span<std::byte> into)>;

  virtual ~context_service() = default;

  virtual std::vector<context_info> list() = 0;
  virtual shown_context show(const std::string& id) = 0;
  virtual context_info fork(const std::string& id, const context_label& copy) = 0;
  virtual context_info rewind(const std::string& id, int tokens) = 0;
  virtual void remove(const std::string& id) = 0;

  /// For an export, so not of a context of an adapter.
  virtual std::unique_ptr<held_context> hold(const std::string& id) = 0;

  /// Makes a context of KV from outside, which never answers another prompt. The caller has checked
  /// `content` against the model. If `fill` throws, there is no context.
  virtual context_info import(const context_label& label, context_content content, int kv_tokens,
                              const block_filler& fill) = 0;

  /// The most tokens that all contexts together may have KV for.
  virtual int quota_tokens() const = 0;
};

}  // namespace troupe
