#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace troupe {

struct reported_usage {
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t completion_tokens = 0;
};

/// One event of a streamed chat or completion.
struct answer_chunk {
  bool has_choice = false;
  /// False for an empty chunk that only opens or closes the answer. Any other empty one stands for
  /// a token without text of its own.
  bool has_token = false;
  std::string text;
  std::string reasoning;
  std::string finish_reason;
  std::optional<reported_usage> usage;
  std::optional<std::string> error;  ///< The message of an error event, safe on a terminal.
};

/// Throws `error` if `data` is no JSON object. What is of an unexpected type counts as absent.
answer_chunk read_answer_chunk(std::string_view data);

/// The first model in a list of them, if `body` is one, but for those that only pool.
std::optional<std::string> first_model_in(std::string_view body);

/// The message of an error object, or else the start of the body; safe on a terminal.
std::string message_in_refusal(std::string_view body);

}  // namespace troupe
