#pragma once

#include "cli/serve_options.hpp"

namespace CLI {
class App;  // NOLINT(readability-identifier-naming)
}

namespace troupe {

/// Parsing then fills in `options`, and throws `error` for a value that is wrong by itself.
void add_serve_flags(CLI::App& serve, serve_options& options);

/// The two of them that `troupe selftest` has too.
void add_device_flags(CLI::App& app, device_options& device);

}  // namespace troupe
