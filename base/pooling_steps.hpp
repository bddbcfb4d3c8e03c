#pragma once

// The arithmetic of `backend::pool_outputs`, for one column.

#include "base/operation_params.hpp"
#include "base/step_extent.hpp"

namespace troupe {

/// Those of a run's rows that count.
constexpr row_range pooled_rows(row_range run, pooling_kind kind) {
  if (kind == pooling_kind::first || kind == pooling_kind::last) {
    return {kind == pooling_kind::first ? run.first : run.end() - 1, 1};
  }
  return run;
}

/// A maximum keeps a NaN, as a sum does.
constexpr float pool_next(float so_far, float value, pooling_kind kind) {
  if (kind == pooling_kind::mean) {
    return so_far + value;
  }
  return value > so_far || value != value ? value : so_far;  // NOLINT(misc-redundant-expression)
}

constexpr float pool_result(float pooled, int rows, pooling_kind kind) {
  return kind == pooling_kind::mean ? pooled / static_cast<float>(rows) : pooled;
}

}  // namespace troupe
