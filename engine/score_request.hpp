#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/sampling.hpp"

namespace troupe {

/// Of logits and hidden states: those that a whole reply may hold, and about those that may wait
/// for a stream's reader. They take 64 MiB, and three times that as text.
constexpr std::int64_t max_readout_numbers = 1 << 24;

/// What a request wants to know of its prompts, and of the rows that the model computes.
struct score_request {
  bool echoes = false;
  std::string echoed_message;  ///< What a chat echoes, in place of its prompt's text.
  // Each is a number of alternatives.
  std::optional<int> echoed_logprobs;
  std::optional<int> prompt_logprobs;
  bool loss = false;
  row_readouts readouts;  ///< Of the answer's rows, and with `echoes` of the prompt's.
  bool is_streamed = false;

  bool lists_logprobs() const { return echoed_logprobs || prompt_logprobs; }
  row_readouts prompt_readouts() const { return echoes ? readouts : row_readouts{}; }
  bool needs_prompt_rows() const { return loss || lists_logprobs() || prompt_readouts().any(); }

  /// Whether a single delta may take milliseconds to write.
  bool is_bulky() const { return echoes || lists_logprobs() || readouts.any(); }
};

}  // namespace troupe
