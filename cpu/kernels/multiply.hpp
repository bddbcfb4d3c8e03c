#pragma once

#include <cstddef>

#include "cpu/kernels/pack_panel.hpp"
#include "cpu/kernels/tile.hpp"

namespace troupe::kernels {

/// Each tile's rows become [chunk][row][chunk_steps]: one stream, read at constant offsets.
template <class V, panel_format Format>
void pack_rows(float* packed, tensor_view rows, const int* picked, int steps) {
  const row_tiles<V> tiles{rows.rows};
  const auto words_at = [&](const float* row, int step) {
    const auto inputs = [&](int first) { return V::load_first(row + first, rows.columns - first); };
    if constexpr (Format == panel_format::bf16_pairs) {
      return V::to_bf16_pairs(inputs(2 * step), inputs(2 * step + V::lanes));
    } else {
      return inputs(step);
    }
  };
  for (int index = 0; index < tiles.count; ++index) {
    const int first_row = tiles.first_row(index);
    const int height = tiles.height(index);
    for (int chunk = 0; chunk < steps; chunk += chunk_steps) {
      for (int row = first_row; row < first_row + height; ++row) {
        const float* from = rows.row(picked != nullptr ? picked[row] : row);
        for (int step = chunk; step < chunk + chunk_steps; step += V::lanes) {
          V::store(packed, words_at(from, step));
          packed += V::lanes;
        }
      }
    }
  }
}

template <class V, panel_format Format>
[[gnu::always_inline]] inline vector_pair<V> load_step(const std::byte* step) {
  const auto* words = reinterpret_cast<const float*>(step);
  if constexpr (Format == panel_format::f16) {
    return {V::load_f16(step), V::load_f16(step + 2 * V::lanes)};
  } else if constexpr (Format == panel_format::bf16) {
    const auto both = V::load(words);
    return {V::low_bf16(both), V::high_bf16(both)};
  } else {
    return {V::load(words), V::load(words + V::lanes)};
  }
}

/// The weights that a tile asks memory for while it computes.
struct prefetch_plan {
  const std::byte* start;
  std::size_t stride_bytes;  ///< For each cache line that the tile itself reads.
};

template <class V, panel_format Format, int Rows>
[[gnu::noinline]] void multiply_tile(vector_pair<V>* out, const float* inputs,
                                     const std::byte* panel, int steps, prefetch_plan ahead) {
  constexpr std::size_t step_bytes = unit_bytes(Format) * 2 * V::lanes;
  // At least a cache line of weights. With four steps, g++ spills AVX2's sums to the stack.
  constexpr int unrolled_steps = 2 * step_bytes < cache_line_bytes ? 4 : 2;
  tile<V, Rows> sums;
  for (int chunk = 0; chunk < steps; chunk += chunk_steps) {
    for (int first = 0; first < chunk_steps; first += unrolled_steps) {
#pragma GCC unroll 8
      for (std::size_t read = 0; read < unrolled_steps * step_bytes; read += cache_line_bytes) {
        __builtin_prefetch(ahead.start);
        ahead.start += ahead.stride_bytes;
      }
      sums.template accumulate<Format == panel_format::bf16_pairs>(
          inputs + first, unrolled_steps,
          [&](int step) { return load_step<V, Format>(panel + step * step_bytes); });
      panel += unrolled_steps * step_bytes;
    }
    inputs += Rows * chunk_steps;
  }
  sums.for_each_row([&](int row, const vector_pair<V>& pair) { out[row] = pair; });
}

template <class V>
void finish_row(const panel_task& task, int row, const vector_pair<V>& products) {
  vector_pair<V> sums = copy_of(products);
  const auto add = [&](const float* terms) {
    if (terms != nullptr) {
      sums = {sums.first + V::load(terms), sums.second + V::load(terms + V::lanes)};
    }
  };
  add(task.addends != nullptr ? task.addends[row] : nullptr);
  add(task.bias);
  const auto store = [&](int column, vector_of<V> value) {
    V::store_first(task.out.row(row) + column, task.out.columns - column, value);
  };
  const auto first = activate<V>(task.function, sums.first);
  if (task.gated) {
    store(task.first_column, first * gated_value<V>(task.function, sums.second));
  } else {
    store(task.first_column, first);
    store(task.first_column + V::lanes, activate<V>(task.function, sums.second));
  }
}

template <class V, panel_format Format>
void multiply(const panel_task& task) {
  constexpr std::size_t step_bytes = unit_bytes(Format) * 2 * V::lanes;
  // Enough to cover the latency of memory at the rate at which one core can read it.
  constexpr std::size_t prefetch_distance_bytes = 4096;
  const row_tiles<V> tiles{task.out.rows};
  const std::size_t panel_bytes = task.steps * step_bytes;
  for (int index = 0; index < tiles.count; ++index) {
    // One tile reads just ahead of itself. Several each fetch a share of the next panel, so that
    // memory stays busy while they work from the cache.
    const prefetch_plan ahead =
        tiles.count == 1
            ? prefetch_plan{task.panel + prefetch_distance_bytes, cache_line_bytes}
            : prefetch_plan{task.panel + panel_bytes + panel_bytes * index / tiles.count,
                            (cache_line_bytes + tiles.count - 1) / tiles.count};
    const int first_row = tiles.first_row(index);
    const int height = tiles.height(index);
    vector_pair<V> sums[V::tile_rows];
    with_constant_rows<V::tile_rows>(height, [&](auto rows) {
      multiply_tile<V, Format, rows>(sums, task.packed_rows + first_row * task.steps, task.panel,
                                     task.steps, ahead);
    });
    for (int row = 0; row < height; ++row) {
      finish_row<V>(task, first_row + row, sums[row]);
    }
  }
}

/// For `bf16_pairs`, `V` needs `to_bf16_pairs`, which rounds two vectors into one, and `dot_bf16`.
template <class V, panel_format Format>
product_kernels product() {
  return {Format, pack_panel<V, unit_bytes(Format)>, pack_rows<V, Format>, multiply<V, Format>};
}

}  // namespace troupe::kernels
