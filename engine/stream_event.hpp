#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.hpp"
#include "base/sampling.hpp"
#include "base/time.hpp"
#include "engine/timeline.hpp"
#include "text/tool_use.hpp"

namespace troupe {

enum class finish_reason { none, stop, length, tool_calls };

struct token_usage {
  int prompt_tokens = 0;
  int completion_tokens = 0;
  int cached_tokens = 0;
  int reasoning_tokens = 0;  ///< Among the completion's.
  bool has_prediction = false;
  // Those of the request's prediction that steps have checked.
  int accepted_prediction_tokens = 0;
  int rejected_prediction_tokens = 0;
};

struct stream_timings {
  duration queue{};        ///< From arrival until a step first held the request.
  duration first_token{};  ///< From arrival.
  duration paused{};
  duration total{};
  int steps = 0;
  int preemptions = 0;
  int recomputed_tokens = 0;
  int draft_tokens = 0;
  int accepted_draft_tokens = 0;
};

/// The loss where no token has been scored.
constexpr double no_loss = std::numeric_limits<double>::quiet_NaN();

struct stream_summary {
  token_usage usage;
  stream_timings timings;
  std::shared_ptr<const timeline> trace;  ///< If the request wants one.
  double loss = no_loss;
};

/// The request is valid and has its place in the queue.
struct stream_accepted {
  std::vector<std::vector<token_id>> prompt_token_ids;  ///< By choice.
  int choices_per_prompt = 1;
};

/// Consecutive tokens of a prompt, each with what the row before it has made of it.
struct prompt_piece {
  bool is_first = false;  ///< It begins with the prompt's first token, which has no such row.
  std::vector<sampled_token> tokens;
  std::vector<int> text_offsets;
};

/// One more token of one choice. Without a token, it tells of the prompt, or ends a choice that is
/// to have no answer; it then has the readouts of the prompt's last row.
struct choice_delta {
  int choice = 0;
  sampled_token token;
  /// Whole UTF-8 characters. Text is held back while it may yet become a character or a stop
  /// string, so it can be empty or span several tokens.
  std::string text;
  /// How many characters the choice's earlier tokens spell.
  int text_offset = 0;
  finish_reason finish = finish_reason::none;
  /// What ended the choice: a stop string, a member of `stop_token_ids`, or the last token of one
  /// of `stop_token_sequences`.
  std::variant<std::monostate, std::string, token_id> stop_reason;
  /// In a chat these two are taken out of `text`. A delta's reasoning precedes its text, and that
  /// its calls.
  std::string reasoning;
  std::vector<tool_call_piece> tool_calls;
  /// Present on the stream's last event.
  std::optional<stream_summary> summary;
  /// The whole choice's, on each delta of a beam search. Those all come at once.
  std::optional<double> cumulative_logprob;
  std::shared_ptr<const prompt_piece> piece;  ///< The choices of a prompt share it.
  double loss = no_loss;                      ///< Of the choice's prompt, once that is read.

  bool has_token() const { return token.token != no_token; }
};

/// A stream reports `stream_accepted`, then deltas, and ends exactly once: with the delta that
/// carries the summary, or with an error, which may come at any point, also first.
using stream_event = std::variant<stream_accepted, choice_delta, error_info>;

}  // namespace troupe
