#pragma once

#include <algorithm>
#include <vector>

#include "base/adapter_weights.hpp"
#include "base/batch.hpp"

namespace troupe {

class weight_matrix;

/// Queries, keys and values.
constexpr int max_matrix_parts = 3;

/// Numbers the matrices that adapters may update. A model has `matrix_number(layers)` of them.
constexpr int matrix_number(int layer, adapted_matrix matrix = adapted_matrix::qkv) {
  return layer * (static_cast<int>(adapted_matrix::down) + 1) + static_cast<int>(matrix);
}

/// All that an adapter adds to one matrix of a rank.
struct matrix_update {
  const weight_matrix* base = nullptr;
  std::vector<low_rank_update> parts;  ///< From one to `max_matrix_parts`.

  int number() const { return matrix_number(parts.front().layer, parts.front().matrix); }
};

/// Which matrix a product takes, and whose rows. Those that lie past the batch have no adapter.
struct adapter_params {
  int matrix = 0;  ///< From `matrix_number`.
  int first_row = 0;
  bool counts_outputs = false;  ///< The rows are the step's outputs, and not all of its rows.
};

inline bool has_adapters(const batch& step) {
  return std::any_of(step.runs.begin(), step.runs.end(),
                     [](const batch_run& run) { return run.adapter != no_adapter; });
}

}  // namespace troupe
