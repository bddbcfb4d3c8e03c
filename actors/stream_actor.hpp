#pragma once

#include <caf/fwd.hpp>

#include "actors/generation_service.hpp"
#include "actors/messages.hpp"
#include "actors/metrics.hpp"
#include "actors/serialization.hpp"
#include "actors/stream_route.hpp"
#include "engine/stream_state.hpp"

namespace troupe {

/// The stream waits for its `encoded_request`, by which time `route` has been chosen. `into`
/// outlives the actor system.
stream_actor spawn_stream(caf::actor_system& system, stream_state state, stream_sink sink,
                          std::shared_ptr<stream_route> route, metrics& into);

}  // namespace troupe
