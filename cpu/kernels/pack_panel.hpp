#pragma once

#include <cstddef>

#include "cpu/kernels/kernel_set.hpp"
#include "cpu/kernels/packing.hpp"

namespace troupe::kernels {

template <class V, std::size_t UnitBytes>
void pack_panel(std::byte* panel, const std::byte* const* rows, int steps) {
  constexpr int side = 16 / UnitBytes;
  constexpr int rows_at_once = transposed_bytes / UnitBytes;
  constexpr std::size_t step_bytes = UnitBytes * 2 * V::lanes;
  for (int step = 0; step < steps; step += side) {
    for (int row = 0; row < 2 * V::lanes; row += rows_at_once) {
      transpose_units<V, UnitBytes>(panel + step * step_bytes + row * UnitBytes, step_bytes,
                                    rows + row, step * UnitBytes);
    }
  }
}

}  // namespace troupe::kernels
