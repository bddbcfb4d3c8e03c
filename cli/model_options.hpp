#pragma once

// What the flags of one command line mean for each of several models.

#include <string>
#include <vector>

#include "cli/serve_options.hpp"

namespace troupe {

constexpr int max_models = 32;

/// Throws `error` unless each of several models gets a name of its own, and each adapter a model.
void check_models(const serve_options& options);

/// All that loading the model with this index depends on. For an only model, these are `options`.
serve_options options_of_model(const serve_options& options, int index);

/// The flags in `options` that describe one model, and that the others therefore do not get.
std::vector<std::string> flags_of_first_model(const serve_options& options);

}  // namespace troupe
