#pragma once

#include <memory>
#include <span>

#include "base/sampling.hpp"
#include "engine/stream_event.hpp"
#include "http/json_writer.hpp"

namespace troupe {

class tokenizer;

/// How a reply names tokens.
struct token_speller {
  std::shared_ptr<const troupe::tokenizer> tokenizer;
  bool as_ids = false;  ///< "token_id:42" in place of the token's text.
};

using prompt_pieces = std::span<const std::shared_ptr<const prompt_piece>>;

/// Some of a prompt, and how many alternatives to show for each of its tokens.
struct scored_prompt {
  prompt_pieces pieces;
  int alternatives = 0;
};

/// Writes the member `prompt_logprobs`.
void write_prompt_logprobs(json_writer& writer, const tokenizer& vocabulary,
                           const scored_prompt& scored);

/// Each writes the value of a choice's `logprobs`.
void write_chat_logprobs(json_writer& writer, const token_speller& speller,
                         std::span<const sampled_token> tokens);
void write_completion_logprobs(json_writer& writer, const token_speller& speller,
                               const scored_prompt& echoed, std::span<const sampled_token> tokens,
                               std::span<const int> text_offsets);

}  // namespace troupe
