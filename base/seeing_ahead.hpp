#pragma once

// What `batch::last_seen` means for a backend.

#include <span>

#include "base/error.hpp"
#include "base/step_extent.hpp"

namespace troupe {

/// By row, the last position that it sees.
inline std::span<const int> last_seen_of(const batch& step) {
  return step.last_seen.empty() ? step.positions : step.last_seen;
}

/// The first micro-batch attends before the second has stored its keys. So a step stays whole if a
/// row would see across the border.
inline step_extent extent_of(const batch& step, const split_rule& split) {
  step_extent extent =
      split.extent_of(step.rows(), static_cast<int>(step.outputs.size()), step.round());
  const int above = extent.split_row - 1;
  if (above >= 0 && above < step.rows() && last_seen_of(step)[above] > step.positions[above]) {
    if (step.agreed_round) {
      throw error(error_kind::internal,
                  "replicas that share experts cannot take tokens that see ahead in micro-batches");
    }
    extent.split_row = 0;
  }
  return extent;
}

}  // namespace troupe
