#pragma once

#include <compare>
#include <string>
#include <vector>

#include "base/ids.hpp"
#include "base/sampling.hpp"
#include "cache/cache_scope.hpp"
#include "cache/split_choice.hpp"
#include "cache/token_window.hpp"
#include "engine/guide_spec.hpp"

namespace troupe {

/// Whose share of the server a sequence uses.
struct sequence_owner {
  int priority = 0;  ///< Lower goes first.
  std::uint64_t tenant = 0;

  auto operator<=>(const sequence_owner&) const = default;
};

/// All that it takes to generate a sequence, or to take it up again from its tokens.
struct sequence_spec {
  sequence_id id;
  int sibling = 0;  ///< How many choices of the same prompt stand right before it.
  sequence_owner owner;
  std::vector<token_id> tokens;  ///< The prompt, and what has been generated.
  int prompt_length = 0;
  int max_length = 0;
  std::vector<token_id> end_tokens;
  sampling_params sampling;
  guide_spec guide;
  cache_scope scope;
  adapter_slot adapter = no_adapter;
  std::string context;   ///< The one that it continues, if any.
  bool is_kept = false;  ///< Its blocks stay until it is withdrawn, for a context to take them.
  token_window window;
  std::uint64_t context_revision = 0;
  split_choice split = split_choice::if_long;

  sequence_id first_sibling() const { return {id.stream, id.choice - sibling}; }
};

/// How many tokens a sequence may generate ahead of its reader.
constexpr int credit_window_tokens = 256;
static_assert(credit_window_tokens <= token_window{}.slack());

/// Lets a sequence grow to `allowed_length` tokens.
struct credit {
  sequence_id sequence;
  int allowed_length = 0;
};

/// A step holds the sequence, for the first time or for the first since it was preempted.
struct sequence_started {
  sequence_id sequence;
  int cached_tokens = 0;      ///< Of the prompt; only the first time.
  int recomputed_tokens = 0;  ///< That it had computed before it was preempted, and has lost.
};

/// The sequence has lost its slot, and others may take its blocks, from the last.
struct sequence_preempted {
  sequence_id sequence;
};

}  // namespace troupe
