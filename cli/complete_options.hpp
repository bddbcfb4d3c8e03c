#pragma once

#include "cli/serve_options.hpp"

namespace troupe {

/// Adds what follows from several flags or from the environment. Throws `error` for flags that do
/// not go together.
void complete_options(serve_options& options);

}  // namespace troupe
