#pragma once

#include <cstring>

#include "cpu/kernels/coded_layout.hpp"
#include "cpu/kernels/packing.hpp"
#include "cpu/kernels/tile.hpp"

namespace troupe::kernels {

/// Each tile's rows become [run][row].
template <class V, int Steps>
void round_rows_to_runs(rounded_run<Steps>* runs, tensor_view rows, const int* picked,
                        const coded_layout& layout) {
  constexpr int runs_per_block = block_steps / Steps;
  const row_tiles<V, V::integer_rows> tiles{rows.rows};
  const int centre = layout.centre;
  for (int index = 0; index < tiles.count; ++index) {
    const int first_row = tiles.first_row(index);
    const int height = tiles.height(index);
    for (int row = first_row; row < first_row + height; ++row) {
      const float* from = rows.row(picked != nullptr ? picked[row] : row);
      rounded_run<Steps>* to = runs + first_row * layout.blocks * runs_per_block + row - first_row;
      int left = rows.columns;
      for (; left >= block_inputs; left -= block_inputs, from += block_inputs) {
        round_block<V>(to, height, from, centre);
        to += runs_per_block * height;
      }
      if (left > 0) {
        float padded[block_inputs] = {};
        std::memcpy(padded, from, left * sizeof(float));
        round_block<V>(to, height, padded, centre);
      }
    }
  }
}

template <class V>
void round_rows(float* packed, tensor_view rows, const int* picked, const coded_layout& layout) {
  if (layout.run_steps == block_steps) {
    round_rows_to_runs<V>(reinterpret_cast<rounded_run<block_steps>*>(packed), rows, picked,
                          layout);
  } else {
    round_rows_to_runs<V>(reinterpret_cast<rounded_run<block_steps / 2>*>(packed), rows, picked,
                          layout);
  }
}

}  // namespace troupe::kernels
