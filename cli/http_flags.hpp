#pragma once

#include "cli/serve_options.hpp"

namespace CLI {
class App;  // NOLINT(readability-identifier-naming)
}

namespace troupe {

/// The flags of `troupe serve` that concern no model: its address, keys, CORS, TLS and log.
void add_http_flags(CLI::App& serve, serve_options& options);

}  // namespace troupe
