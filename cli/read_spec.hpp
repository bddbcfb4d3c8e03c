#pragma once

#include <filesystem>

#include "cli/model_files.hpp"
#include "cli/serve_options.hpp"

namespace troupe {

/// With the flags that shape it. Throws `error`.
model_spec read_spec(const serve_options& options, const model_files& files);

/// Throws `error` for what the small files show to be unsupported, which spares a download.
model_spec check_support(const serve_options& options, const std::filesystem::path& place);

}  // namespace troupe
