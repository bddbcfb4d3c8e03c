#pragma once

#include <string>
#include <string_view>

#include "actors/generation_service.hpp"

namespace troupe {

// Both answer with plain text, as vLLM does, and may block.

std::string answer_load_adapter(std::string_view body, generation_service& service);
std::string answer_unload_adapter(std::string_view body, generation_service& service);

}  // namespace troupe
