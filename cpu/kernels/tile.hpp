#pragma once

#include <type_traits>

#include "cpu/kernels/kernel_set.hpp"
#include "cpu/kernels/vector_math.hpp"

namespace troupe::kernels {

constexpr std::size_t cache_line_bytes = 64;

template <class V>
struct vector_pair {
  vector_of<V> first;
  vector_of<V> second;
};

// g++ copies a whole pair in pieces of 16 bytes, and the next load of a vector then stalls.

template <class Pair>
[[gnu::always_inline]] inline void copy_pair(Pair& to, const Pair& from) {
  to.first = from.first;
  to.second = from.second;
}

template <class Pair>
[[gnu::always_inline]] inline Pair copy_of(const Pair& pair) {
  return {pair.first, pair.second};
}

/// Sums for `Rows` rows and two vectors of columns, held in registers. Matrix products and both
/// halves of attention are made of it.
///
/// Each sum has one accumulator and takes its terms in order. That is why a row's bits do not
/// depend on the tile that it falls in.
template <class V, int Rows>
struct tile {
  vector_pair<V> sums[Rows] = {};

  /// Adds `inputs[row][step] * columns(step)` for each step, with `inputs` laid out as
  /// [Rows][chunk_steps].
  template <bool Bf16Pairs = false, class Columns>
  [[gnu::always_inline]] void accumulate(const float* inputs, int steps, Columns columns) {
// With a sanitizer's checks in each copy, unrolling would take minutes to compile.
#ifndef __SANITIZE_ADDRESS__
#pragma GCC unroll 4
#endif
    for (int step = 0; step < steps; ++step) {
      const vector_pair<V> column = columns(step);
#pragma GCC unroll 16
      for (int row = 0; row < Rows; ++row) {
        const auto input = V::splat(inputs[row * chunk_steps + step]);
        if constexpr (Bf16Pairs) {
          sums[row] = {V::dot_bf16(input, column.first, sums[row].first),
                       V::dot_bf16(input, column.second, sums[row].second)};
        } else {
          sums[row] = {V::multiply_add(input, column.first, sums[row].first),
                       V::multiply_add(input, column.second, sums[row].second)};
        }
      }
    }
  }

  /// Calls `action(row, sums)`, unrolled so that the sums can stay in registers.
  template <class Action>
  [[gnu::always_inline]] void for_each_row(Action action) {
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
      action(row, sums[row]);
    }
  }
};

/// Calls `action` with `rows`, at most `Most`, as a compile-time constant.
template <int Most, class Action>
void with_constant_rows(int rows, const Action& action) {
  if constexpr (Most > 1) {
    if (rows < Most) {
      with_constant_rows<Most - 1>(rows, action);
      return;
    }
  }
  action(std::integral_constant<int, Most>());
}

/// Cuts rows into the fewest tiles, of nearly equal height: 16 rows run faster as 8 + 8 than as
/// 12 + 4, where the second tile would wait on its own sums.
template <class V, int Most = V::tile_rows>
struct row_tiles {
  int rows;
  int count = (rows + Most - 1) / Most;

  int first_row(int index) const { return rows * index / count; }
  int height(int index) const { return first_row(index + 1) - first_row(index); }
};

}  // namespace troupe::kernels
