#pragma once

// What a batch holds for the tokens of images.

#include <climits>
#include <span>

namespace troupe {

/// Numbers in the host's memory that take the place of some rows' embeddings.
struct feature_rows {
  int first_row = 0;
  int row_count = 0;
  std::span<const float> numbers;
};

/// From a row's position to the one that it is rotated by, on each axis.
struct rotary_shift {
  int time = 0;
  int row = 0;
  int column = 0;
};

/// Which pairs of a head turn with which axis.
struct rope_axes {
  int first_by_row = INT_MAX;
  int first_by_column = INT_MAX;

  constexpr bool has_grid() const { return first_by_row != INT_MAX; }

  constexpr int shift_of(int pair, rotary_shift shift) const {
    if (pair >= first_by_column) {
      return shift.column;
    }
    return pair >= first_by_row ? shift.row : shift.time;
  }
};

}  // namespace troupe
