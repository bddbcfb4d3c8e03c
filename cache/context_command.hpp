#pragma once

// What can be asked of the context table, and what it answers.

#include <cstdint>

#include "base/error.hpp"
#include "cache/cache_scope.hpp"
#include "cache/context.hpp"

namespace troupe {

struct context_snapshot {
  context_content content;
  cache_scope scope;
  std::uint64_t revision = 0;  ///< No two states of any contexts have the same.
  int kv_tokens = 0;
  std::vector<block_id> blocks;  ///< They may be read only under a hold.

  /// The last token of an answer never has any.
  bool lacks_kv() const {
    return !content.window.is_set() && kv_tokens + 1 < std::ssize(content.tokens);
  }
};

/// Makes a context of what a sequence has computed, or replaces one.
struct context_commit {
  sequence_id sequence;
  context_label label;
  std::uint64_t revision = 0;  ///< Of the one to replace, or 0.
  cache_scope scope;
  context_content content;
};

struct commit_result {
  sequence_id sequence;
  error_info failure;  ///< Without a message if all went well.
};

enum class context_verb {
  list,
  show,     ///< `id`
  fork,     ///< `id`, as `label`
  rewind,   ///< `id`, to `tokens`
  remove,   ///< `id`
  hold,     ///< Pins what `id` has now.
  reserve,  ///< A hold on new blocks for `tokens` in `content`'s window, to become `label`.
  adopt,    ///< Makes `label` of `content`, with the KV of its first `tokens` in `hold`.
  let_go,   ///< `hold`
};

struct context_command {
  context_verb verb = context_verb::list;
  std::string id;
  context_label label;
  int tokens = 0;
  context_content content;
  std::uint64_t hold = 0;
};

struct context_reply {
  error_info failure;  ///< Without a message if all went well.
  std::vector<context_info> contexts;
  context_snapshot snapshot;  ///< After `show` and `hold`; after `reserve`, only its blocks.
  std::uint64_t hold = 0;
};

}  // namespace troupe
