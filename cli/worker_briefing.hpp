#pragma once

// The two sides of loading a model into a worker process.

#include "cli/device_loader.hpp"

namespace troupe {

/// In the server. `partner` serves only the first worker, and is not used after this returns.
/// Throws `error`.
loaded_devices load_in_worker(const serve_options& options, load_partner& partner);

/// In the worker: loads the model, and serves it until the server hangs up. Gives the exit status.
int run_worker(const serve_options& options);

}  // namespace troupe
