#pragma once

// The first of several models has to know what the others need, before they are loaded.

#include <cstdint>
#include <span>

#include "cli/memory_division.hpp"
#include "cli/serve_options.hpp"

namespace troupe {

/// What a rank will hold of a model's weights.
struct model_weight {
  std::int64_t host_bytes = 0;
  std::int64_t accelerator_bytes = 0;
};

/// Downloads the model if it must, and otherwise reads only its headers. Throws `error`, also if
/// the model cannot be divided among the ranks.
model_weight weigh_model(const serve_options& options);

/// For the model with this index, given the weights of all.
memory_divisions divide_memory(std::span<const model_weight> weights, int index);

}  // namespace troupe
