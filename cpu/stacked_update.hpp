#pragma once

#include <vector>

#include "base/adapter_params.hpp"
#include "base/matrix_source.hpp"

namespace troupe {

/// What an update must have in common with its matrix.
struct matrix_form {
  int rows = 0;
  bool gated = false;
  number_type type = number_type::f32;
};

/// The parts of a `matrix_update` as one pair of matrices, whose rank is the sum of theirs.
struct stacked_update {
  stacked_update(const matrix_update& update, const matrix_form& base);

  matrix_source shrink;
  /// Has the base's rows, and so its panels. A part's rows are zero at the other parts' ranks.
  matrix_source expand;
  std::vector<float> scales;  ///< By row of `shrink`.
};

}  // namespace troupe
