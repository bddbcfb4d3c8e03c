#pragma once

#include <cstdint>

namespace troupe {

/// Among the models of a server, with what a rank holds of their weights.
struct memory_division {
  int parts = 1;
  std::int64_t own_weight_bytes = 0;
  std::int64_t all_weight_bytes = 0;
  std::int64_t later_weight_bytes = 0;  ///< Of the models that load after this one.
};

/// The device decides the weights' types, and only a worker finds out which there is.
struct memory_divisions {
  memory_division on_host;
  memory_division on_accelerator;
};

}  // namespace troupe
