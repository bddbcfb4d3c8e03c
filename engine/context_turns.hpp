#pragma once

// How a request continues a context, and what it adds to it.

#include <span>

#include "base/json.hpp"
#include "cache/context_command.hpp"
#include "engine/request.hpp"
#include "engine/sequence.hpp"
#include "engine/served_model.hpp"
#include "text/answers/answer_parser.hpp"

namespace troupe {

/// Throws `error` if the request may not use the context, or asks to keep what cannot be kept.
void check_context_use(const generation_request& request, const context_snapshot& context);

/// Throws `error` if the model cannot have such a window.
void check_window(const served_model& model, const token_window& window);

/// The context's tokens and the prompt's. An empty context gives what `encode_prompt` does.
/// Here and below, `tools` are the prompt's usable tools.
std::vector<token_id> encode_after(const served_model& model, const context_content& context,
                                   const prompt& input, const json& tools, prompt_options options);

/// Within which a prompt of these `tokens` shares KV. What it has of a context that is there for
/// all API keys stays in that context's scope, and the rest belongs to the request's key.
cache_scope scope_of(const generation_request& request, const context_snapshot& context,
                     std::span<const token_id> tokens);

/// What the request is to keep, still without its answer.
context_commit draft_commit(const generation_request& request, const json& tools,
                            const context_snapshot& context, const sequence_spec& sequence);

/// Completes the draft of an append. That of a new context, or without an answer, stays as it is.
void add_answer(context_commit& draft, std::span<const token_id> tokens,
                const answer_parts& answer);

}  // namespace troupe
