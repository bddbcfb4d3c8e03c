#pragma once

#include <span>
#include <vector>

#include "cpu/host_adapters.hpp"
#include "cpu/packed_matrix.hpp"

namespace troupe {

/// A thread's room for what adapters add to a block of rows. It expands their updates one panel at
/// a time, so that these never leave its cache and need no barrier.
class panel_addends {
public:
  void begin_block(row_range block, std::span<const adapted_rows> groups, int lanes);

  /// For `panel_task::addends`.
  const float* const* expand(int panel);

private:
  struct part {
    const packed_matrix* expand;
    std::size_t packed_at;
    tensor_view sums;
  };

  std::vector<part> parts_;
  std::vector<float> packed_;
  std::vector<float> sums_;
  std::vector<const float*> by_row_;
};

}  // namespace troupe
