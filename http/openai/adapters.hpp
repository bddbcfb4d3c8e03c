#pragma once

#include <string>
#include <string_view>

#include "http/model_set.hpp"

namespace troupe {

// Both answer with plain text, as vLLM does, and may block.

std::string answer_load_adapter(std::string_view body, const model_set& models);
std::string answer_unload_adapter(std::string_view body, const model_set& models);

}  // namespace troupe
