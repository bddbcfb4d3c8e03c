#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/ids.hpp"
#include "base/sampling.hpp"
#include "base/time.hpp"
#include "cache/context.hpp"
#include "cache/split_choice.hpp"
#include "engine/pooling_request.hpp"
#include "engine/score_request.hpp"
#include "engine/served_adapter.hpp"
#include "text/output_constraint.hpp"
#include "text/tool_use.hpp"

namespace troupe {

/// A conversation for the chat template.
struct chat_prompt {
  /// A JSON array of objects, each with a string `role` and a string `content`. An assistant's
  /// may also have `reasoning_content` and `tool_calls`, and a tool's `tool_call_id` and `name`, as
  /// in OpenAI's chat API. A user's or a tool's `content` that has images is its `text` and
  /// `image_url` parts.
  std::string messages_json;
  /// A JSON object of further template variables.
  std::string variables_json = "{}";
  bool add_generation_prompt = true;
  bool continues_final_message = false;
  tool_use tools;
};

using prompt = std::variant<std::string, std::vector<token_id>, chat_prompt>;

struct prompt_options {
  /// Whether the tokenizer adds its BOS and the like. By default it does for text, but not for a
  /// conversation, whose template writes them.
  std::optional<bool> add_special_tokens;
  /// Reads special-token text in a text prompt or in a message's content as plain text.
  bool split_special_tokens = false;
};

/// Stands for the number of a prompt's tokens that leave room for the answer.
constexpr int as_many_as_fit = -1;

/// What every wire format is translated to. Absent values take the model's defaults.
/// Wire formats check types and fixed ranges; what depends on the model is checked here.
struct generation_request {
  std::vector<prompt> prompts;
  int choices_per_prompt = 1;
  bool searches_beams = false;  ///< The choices are then the best of a search of that width.
  double length_penalty = 1;
  /// Each prompt is cut to so many of its last tokens, or of its first ones if it is pooled.
  std::optional<int> kept_prompt_tokens;
  prompt_options encoding;

  std::optional<float> temperature;
  std::optional<float> top_p;
  std::optional<int> top_k;  ///< 0 is no limit.
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  std::optional<std::uint64_t> seed;
  std::vector<token_bias> logit_bias;
  std::optional<int> top_logprobs;  ///< Absent reports no log-probabilities.
  score_request scores;
  std::optional<pooling_request> pooling;

  std::optional<output_constraint> constraint;  ///< Of the answer, after any reasoning.
  /// After so many tokens of reasoning, the tokens that close it are forced.
  std::optional<int> thinking_budget;
  std::vector<token_id> thinking_end_tokens;  ///< Empty takes the template's.
  int min_tokens = 0;                         ///< Nothing but a limit ends an answer before these.
  std::vector<token_id> allowed_token_ids;    ///< Empty allows all.
  std::vector<std::string> bad_words;         ///< None is empty.

  /// A request that this would take past the context is refused. With 0, prompts are only read.
  std::optional<int> max_tokens;
  /// The limit without `max_tokens`. It gives way to the context, and absent is the context.
  std::optional<int> default_max_tokens;
  std::vector<std::string> stop;
  std::vector<token_id> stop_token_ids;
  std::vector<std::vector<token_id>> stop_token_sequences;
  bool keeps_stop_text = false;  ///< Whether what ends a choice is part of its text.
  bool ignore_eos = false;
  bool skip_special_tokens = true;

  /// A text that the answer may be much like. It changes only the speed.
  std::optional<std::string> prediction;

  adapter_lease adapter;  ///< Null for the model itself.
  /// Requests with different salts never share KV.
  std::string cache_salt;
  std::string owner;  ///< Nor do those of different API keys; see `cache_scope`.
  split_choice split = split_choice::if_long;

  std::string context;   ///< The id of one that each prompt continues.
  bool appends = false;  ///< That context keeps the one prompt and its answer.
  /// The one prompt is kept as a new context, without the answer. That is done, or has failed,
  /// before the stream ends.
  std::optional<context_label> new_context;
  token_window new_window;  ///< Of that context.

  int priority = 0;    ///< Lower goes first.
  std::string tenant;  ///< Those of one priority get equal shares.

  bool wants_trace = false;

  time_point arrival;
  std::optional<duration> timeout;              ///< From `arrival` to the end.
  std::optional<duration> first_token_timeout;  ///< From `arrival` to the first token.

  std::string adapter_digest() const { return adapter ? adapter->digest : ""; }
};

}  // namespace troupe
