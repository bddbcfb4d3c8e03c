#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include "engine/served_model.hpp"

namespace troupe {

/// Each turns a request's body into its reply's, in vLLM's shapes, or throws `error`.
std::string answer_tokenize(std::string_view body, const served_model& model,
                            const std::stop_token& abandoned);
std::string answer_detokenize(std::string_view body, const served_model& model,
                              const std::stop_token& abandoned);

}  // namespace troupe
