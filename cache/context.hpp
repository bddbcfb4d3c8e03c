#pragma once

// A context is a run of tokens whose KV is kept until it is removed or expires.

#include <string>
#include <vector>

#include "base/ids.hpp"
#include "base/time.hpp"
#include "cache/token_window.hpp"

namespace troupe {

/// What its maker says of a new context.
struct context_label {
  std::string id;
  duration lifetime{};  ///< Zero is for ever.
};

struct context_turn {
  int tokens = 0;  ///< That the context had after this turn.
  /// An array of those that the turn added. It is empty if no messages stand for its tokens: those
  /// of a completion, or the beginning of a turn that was rewound.
  std::string messages_json;
  // The whole conversation was rendered with these, and later turns inherit them.
  std::string variables_json = "{}";
  bool splits_special_tokens = false;
};

struct context_content {
  std::vector<token_id> tokens;
  /// Empty unless the tokens began as a conversation.
  std::vector<context_turn> turns;
  token_window window;
};

/// What remains if only the first `tokens` are kept.
context_content rewound(context_content content, int tokens);

/// What remains once the window has moved to the last token.
context_content slid(context_content content);

struct context_info {
  std::string id;
  int tokens = 0;
  duration time_left{};  ///< Zero is for ever.
  token_window window;
  std::string adapter;  ///< See `cache_scope`.
};

}  // namespace troupe
