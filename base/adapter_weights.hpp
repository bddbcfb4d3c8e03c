#pragma once

#include <vector>

namespace troupe {

/// A layer's matrices as the forward pass has them: `qkv` and `up` stack their projections.
enum class adapted_matrix { qkv, attention_output, up, down };

/// Adds `scale` * `expand` * `shrink` to consecutive rows of a matrix, which are whole projections.
struct low_rank_update {
  int layer = 0;
  adapted_matrix matrix = adapted_matrix::qkv;
  int first_output = 0;
  int outputs = 0;
  int inputs = 0;
  int rank = 0;
  float scale = 1;
  std::vector<float> shrink;  ///< `rank` rows of `inputs`.
  std::vector<float> expand;  ///< `outputs` rows of `rank`.
};

/// A LoRA adapter that fits the whole model. No two updates share a row.
struct adapter_weights {
  std::vector<low_rank_update> updates;
};

/// Without slots, a device keeps no room for adapters.
struct adapter_limits {
  int slots = 0;
  int rank = 0;
};

}  // namespace troupe
