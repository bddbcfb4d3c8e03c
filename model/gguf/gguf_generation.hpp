#pragma once

#include <optional>
#include <string_view>

#include "model/generation_config.hpp"
#include "model/gguf/gguf_file.hpp"

namespace troupe {

generation_config read_gguf_generation(const gguf_file& file);

/// The token that has a role such as "bos", if any. Throws `error` if it is not in the vocabulary.
std::optional<token_id> gguf_token_for(const gguf_file& file, std::string_view role);

}  // namespace troupe
