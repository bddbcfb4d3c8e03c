#pragma once

#include <span>

#include "engine/request.hpp"
#include "http/field.hpp"
#include "http/json_writer.hpp"
#include "http/openai/logprobs.hpp"

namespace troupe {

/// The request must have its prompts and its `top_logprobs` already.
score_request read_score_request(const field& body, const generation_request& request);

/// Writes those of the members `logits` and `hidden_states` that are wanted.
void write_readouts(json_writer& writer, const row_readouts& wanted, prompt_pieces pieces,
                    std::span<const sampled_token> later_rows);

/// Writes the member `loss`.
void write_loss(json_writer& writer, double loss);

/// How many numbers of logits and hidden states a delta holds.
std::int64_t readout_numbers(const choice_delta& delta);

}  // namespace troupe
