#pragma once

#include "base/placed_model.hpp"
#include "cli/memory_division.hpp"
#include "cli/serve_options.hpp"
#include "engine/scheduler.hpp"
#include "engine/served_model.hpp"

namespace troupe {

struct loaded_model {
  served_model description;
  placed_model model;
  scheduler_limits limits;
  std::string fingerprint;  ///< Empty unless a tier outlives the process.
  adapter_setup adapters;
};

/// Finds or downloads the model and puts it on the devices, by default in a worker process. Throws
/// `error`.
loaded_model load_model(const serve_options& options, const memory_divisions& divisions);

/// The same in this process, whatever the options say.
loaded_model load_model_here(const serve_options& options, const memory_divisions& divisions = {});

}  // namespace troupe
