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
#include "engine/placed_images.hpp"

namespace troupe {

/// Whose share of the server a sequence uses.
struct sequence_owner {
  int priority = 0;  ///< Lower goes first.
  std::uint64_t tenant = 0;

  auto operator<=>(const sequence_owner&) const = default;
};

/// How many tokens a sequence may generate ahead of its reader.
constexpr int credit_window_tokens = 256;
static_assert(credit_window_tokens <= token_window{}.slack());

/// Of a sequence that ends with the vector of its prompt, for which a token only stands in.
struct pooled_input {
  bool is_set = false;
  /// It is computed in one run, and its blocks are never sealed. A model has only such, or none.
  bool is_whole = false;
  bool sees_ahead = false;       ///< Only if it is whole.
  std::vector<int> token_types;  ///< Likewise. Empty if all are 0.
};

/// All that it takes to generate a sequence, or to take it up again from its tokens.
struct sequence_spec {
  sequence_id id;
  int sibling = 0;  ///< How many choices of the same prompt stand right before it.
  /// The width of the search that it carries a beam of, if any. It then never ends by itself, and
  /// gets each further token from a `beam_turn`.
  int beams = 0;
  sequence_owner owner;
  std::vector<token_id> tokens;  ///< The prompt, and what has been generated.
  int prompt_length = 0;
  int max_length = 0;
  std::vector<token_id> end_tokens;
  sampling_params sampling;
  /// So many rows before the prompt's last have yet to score the token after them.
  int unscored_rows = 0;
  sampling_params scoring;                 ///< What those report.
  int credit_rows = credit_window_tokens;  ///< Fewer if its rows are large.
  guide_spec guide;
  cache_scope scope;
  adapter_slot adapter = no_adapter;
  std::string context;   ///< The one that it continues, if any.
  bool is_kept = false;  ///< Its blocks stay until it is withdrawn, for a context to take them.
  token_window window;
  std::uint64_t context_revision = 0;
  split_choice split = split_choice::if_long;
  pooled_input pooled;
  std::vector<placed_image> images;  ///< In the order of their tokens.
  std::vector<token_id> prediction;  ///< What the answer may be much like.

  sequence_id first_sibling() const { return {id.stream, id.choice - sibling}; }

  bool may_draft() const { return beams == 0 && !pooled.is_set && !sampling.readouts.any(); }

  /// A prompt's rows flow on credit if they have readouts.
  int withheld_rows() const { return scoring.readouts.any() ? unscored_rows : 0; }
  int first_allowed_length() const {
    return static_cast<int>(tokens.size()) - withheld_rows() + credit_rows;
  }
};

/// Lets a sequence grow to `allowed_length` tokens. Its withheld rows count as still to come.
struct credit {
  sequence_id sequence;
  int allowed_length = 0;
};

/// A beam goes on with its parent's tokens, of which `token` replaces the last.
struct beam_step {
  int parent = 0;  ///< As a sibling. A beam that is any one's parent is also its own.
  token_id token = 0;
};

/// Begins a search's next round, once each of its beams has reported a token.
struct beam_turn {
  sequence_id first;
  std::vector<beam_step> steps;  ///< By sibling.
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
