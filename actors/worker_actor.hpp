#pragma once

#include <caf/fwd.hpp>
#include <vector>

#include "actors/messages.hpp"
#include "actors/metrics.hpp"
#include "actors/serialization.hpp"
#include "base/placed_model.hpp"
#include "engine/scheduler.hpp"

namespace troupe {

/// Starts a worker for each rank, and gives each replica's leader. A worker has a thread of its
/// own, and is the only one to use its rank until it has exited, which it does with its leader.
std::vector<worker_actor> spawn_workers(caf::actor_system& system, placed_model& model,
                                        const served_model& description,
                                        const scheduler_limits& limits, metrics& into);

}  // namespace troupe
