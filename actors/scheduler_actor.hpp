#pragma once

#include <caf/fwd.hpp>

#include "actors/health.hpp"
#include "actors/messages.hpp"
#include "actors/metrics.hpp"
#include "actors/serialization.hpp"
#include "engine/scheduler.hpp"

namespace troupe {

/// It has a thread of its own, so that no step waits in line behind the streams' tokens.
/// It stops when `cache` or `worker` does, and then ends every stream with an error. `state`
/// has a fault from a step that fails or outlasts `longest_step` until one that computes something.
scheduler_actor spawn_scheduler(caf::actor_system& system, int replica,
                                const scheduler_limits& limits, const cache_actor& cache,
                                const worker_actor& worker, std::optional<duration> longest_step,
                                metrics& into, health& state);

}  // namespace troupe
