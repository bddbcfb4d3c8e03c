#pragma once

#include <stop_token>
#include <vector>

#include "base/json.hpp"
#include "engine/request.hpp"
#include "engine/served_model.hpp"

namespace troupe {

/// The checked tools that the model is to see and may call, as a JSON array. Throws `error`.
json usable_tools(const prompt& input);

/// Renders and tokenizes a prompt. Throws `error` for a template that fails or is missing, and for
/// a token that the model does not have. `abandoned` ends the fetching of images.
std::vector<token_id> encode_prompt(const served_model& model, const prompt& input,
                                    const prompt_options& options,
                                    const std::stop_token& abandoned = {});
/// The same for a caller that has the prompt's usable tools, and sees to its images.
std::vector<token_id> encode_prompt(const served_model& model, const prompt& input,
                                    const json& tools, const prompt_options& options);

/// The template's variables as a JSON object, with the usable tools as `tools`.
json template_variables(const chat_prompt& chat, const json& tools);

/// Throws an `error` about `param` unless `token` is from 0 to below `limit`.
void check_token(token_id token, int limit, const char* param);

}  // namespace troupe
