#pragma once

#include <vector>

#include "actors/health.hpp"
#include "actors/messages.hpp"
#include "actors/serialization.hpp"
#include "base/block_access.hpp"

namespace troupe {

/// The ways to reach one copy of the model.
struct replica {
  scheduler_actor scheduler;
  cache_actor cache;
  block_access* blocks = nullptr;
  health* state = nullptr;

  bool has_failed() const { return !state->fault().empty(); }
};

using replica_list = std::vector<replica>;

}  // namespace troupe
