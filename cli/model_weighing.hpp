#pragma once

// The first of several models has to know what the others need, before they are loaded.

#include "cli/serve_options.hpp"

namespace troupe {

/// What a rank will hold of the model's weights. Downloads the model if it must, and otherwise
/// reads only its headers. Throws `error`.
std::int64_t weigh_model(const serve_options& options, bool is_accelerator);

/// Weighs all models of the server. Throws `error`.
memory_division divide_memory(const serve_options& options, bool is_accelerator);

}  // namespace troupe
