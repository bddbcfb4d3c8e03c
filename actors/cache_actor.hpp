#pragma once

#include <caf/fwd.hpp>

#include "actors/messages.hpp"
#include "actors/metrics.hpp"
#include "actors/serialization.hpp"
#include "base/block_access.hpp"
#include "cache/cache_manager.hpp"
#include "cache/prefill/prefill_options.hpp"
#include "cache/tiers/tier_stack.hpp"

namespace troupe {

/// It has a thread of its own, as the scheduler has. `tiers` is null if there are none. The last of
/// their cache managers to exit writes what is pending.
cache_actor spawn_cache_manager(caf::actor_system& system, int replica, cache_settings settings,
                                std::shared_ptr<tier_stack> tiers, prefill_options prefill,
                                block_access& blocks, metrics& into);

}  // namespace troupe
