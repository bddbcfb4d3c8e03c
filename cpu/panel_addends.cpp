#include "cpu/panel_addends.hpp"

#include <algorithm>

namespace troupe {

void panel_addends::begin_block(row_range block, std::span<const adapted_rows> groups, int lanes) {
  parts_.clear();
  if (groups.empty()) {
    return;
  }
  by_row_.assign(block.count, nullptr);
  sums_.resize(by_row_.size() * 2 * lanes);
  tensor_view sums{sums_.data(), 0, 2 * lanes};
  std::size_t packed_size = 0;
  for (const adapted_rows& group : groups) {
    const auto place_of = [&](int row) {
      return static_cast<int>(std::ranges::lower_bound(group.rows, row) - group.rows.begin());
    };
    const int first = place_of(block.first);
    const int count = place_of(block.end()) - first;
    if (count == 0) {
      continue;
    }
    const auto& matrix = static_cast<const packed_matrix&>(*group.expand);
    sums = sums.slice(sums.rows, count);
    const part& own = parts_.emplace_back(part{&matrix, packed_size, sums});
    packed_size += static_cast<std::size_t>(count) * matrix.steps();
    packed_.resize(std::max(packed_.size(), packed_size));
    matrix.pack_rows(&packed_[own.packed_at], group.shrunk.slice(first, count), nullptr);
    for (int i = 0; i < count; ++i) {
      by_row_[group.rows[first + i] - block.first] = sums.row(i);
    }
  }
}

const float* const* panel_addends::expand(int panel) {
  for (const part& each : parts_) {
    panel_task task = each.expand->task(panel);
    task.packed_rows = &packed_[each.packed_at];
    task.out = each.sums;
    task.first_column = 0;
    task.gated = false;
    each.expand->multiply(task);
  }
  return parts_.empty() ? nullptr : by_row_.data();
}

}  // namespace troupe
