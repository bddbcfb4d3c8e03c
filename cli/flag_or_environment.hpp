#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

namespace troupe {

/// A deployment that came from vLLM must not lose its key without a word.
inline constexpr auto server_key_variables = {"TROUPE_API_KEY", "VLLM_API_KEY"};

/// The first that is not empty of a flag's value and those of the `variables`.
inline std::string flag_or_environment(std::string value,
                                       std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (const char* given = std::getenv(variable); value.empty() && given != nullptr) {
      value = given;
    }
  }
  return value;
}

}  // namespace troupe
