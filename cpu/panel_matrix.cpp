#include "cpu/panel_matrix.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/assert.hpp"

namespace troupe {

panel_matrix::panel_matrix(const matrix_source& source, int lanes)
    : type_(source.type),
      lanes_(lanes),
      inputs_(source.inputs()),
      outputs_(source.outputs()),
      gated_(source.gated),
      panels_(divide_up(outputs_, outputs_per_panel())) {
  TROUPE_ASSERT(lanes_ <= max_lanes);
  if (source.bias.empty()) {
    return;
  }
  bias_.resize(2 * lanes_ * panels_);
  for (int vector = 0; vector < 2 * panels_; ++vector) {
    const auto [first, count] = rows_of(vector / 2, vector % 2);
    std::copy_n(source.bias.begin() + first, count, bias_.begin() + vector * lanes_);
  }
}

row_range panel_matrix::rows_of(int panel, int vector) const {
  const int output =
      std::min(outputs_, panel * outputs_per_panel() + (gated_ ? 0 : vector * lanes_));
  return {output + (gated_ ? vector * outputs_ : 0), std::min(lanes_, outputs_ - output)};
}

panel_task panel_matrix::task(int panel) const {
  return {.steps = steps(),
          .panel = panel_at(panel),
          .bias = bias_.empty() ? nullptr : &bias_[2 * lanes_ * panel],
          .first_column = panel * outputs_per_panel(),
          .gated = gated_};
}

}  // namespace troupe
