#pragma once

#include <functional>
#include <optional>

#include "base/placed_model.hpp"
#include "workers/worker_process.hpp"

namespace troupe {

/// What the server has to know of a model that a worker has loaded.
struct model_outline {
  std::size_t block_bytes = 0;
  int blocks = 0;
  int block_tokens = 0;
  int page_groups = 0;  ///< 0 unless layers slide.
  bool is_in_lockstep = false;
  bool is_on_accelerators = false;
  std::optional<draft_model_limits> draft;
};

/// Has a new worker load the model, by `worker_process::converse`. Throws `error`.
using worker_briefing = std::function<model_outline(worker_process&)>;

/// Starts a worker, and gives the model in it, with a host that can replace it. Throws `error`.
placed_model start_remote_model(worker_setup setup, worker_briefing brief);

}  // namespace troupe
