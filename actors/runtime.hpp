#pragma once

#include <memory>

#include "actors/adapter_setup.hpp"
#include "actors/generation_service.hpp"
#include "base/placed_model.hpp"
#include "cache/prefill/prefill_options.hpp"
#include "cache/tiers/tier.hpp"
#include "engine/scheduler.hpp"

namespace troupe {

/// See `cache_settings`.
struct reuse_setup {
  bool shares_prefixes = true;
  tier_list tiers;
  std::string model_fingerprint;
  prefill_options prefill;
};

/// Starts the actors that serve one model. Destroying the service ends the open streams with an
/// error and waits for the open steps; the streams' handles must be gone by then. `limits` are each
/// replica's. Throws `error` if an adapter cannot be loaded.
std::unique_ptr<generation_service> start_runtime(served_model description, placed_model model,
                                                  const scheduler_limits& limits,
                                                  reuse_setup reuse = {},
                                                  adapter_setup adapters = {});

/// Side by side, since each may wait for the tiers and for its worker.
void stop_runtimes(std::vector<std::unique_ptr<generation_service>> runtimes);

}  // namespace troupe
