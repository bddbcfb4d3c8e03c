#pragma once

#include "cli/model_files.hpp"

namespace troupe {

/// `path` is a GGUF file, or any of its parts. Throws `error` if a header is not sound.
std::unique_ptr<model_files> open_gguf_files(const std::filesystem::path& path);

}  // namespace troupe
