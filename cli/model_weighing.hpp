#pragma once

// The first of several models has to know what the others need, before they are loaded.

#include "cli/serve_options.hpp"

namespace troupe {

/// What a rank will hold of the model's weights. Downloads the model if it must, and otherwise
/// reads only its headers. Throws `error`.
std::int64_t weigh_model(const serve_options& options, bool is_accelerator);

/// The model's `capacity`, with the weights of those that share its devices if the size of its
/// cache depends on them. Throws `error`.
capacity_options capacity_among_models(const serve_options& options, bool is_accelerator);

}  // namespace troupe
