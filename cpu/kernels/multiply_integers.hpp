#pragma once

#include "cpu/kernels/multiply.hpp"
#include "cpu/kernels/round_rows.hpp"
#include "cpu/kernels/unpack.hpp"

namespace troupe::kernels {

/// The three ways to sum a run's products, all of them exact.
enum class byte_sum {
  /// For levels of up to 5 bits, or 6 in half a block, whose sum fits 16 bits. Sums of the unsigned
  /// bytes may wrap on the way, since they start from what cancels the centre.
  in_halves,
  /// Two products of whole bytes fit 16 bits only if neither is unsigned, so the weights' signs
  /// move to the inputs, which are never -128.
  with_signs,
  by_dot,
};

template <class V>
constexpr byte_sum byte_sum_for(bool is_wide) {
  if (V::has_byte_dot) {
    return byte_sum::by_dot;
  }
  return is_wide ? byte_sum::with_signs : byte_sum::in_halves;
}

/// A run's integer sums for `Rows` rows and two vectors of columns, held in registers.
template <class V, byte_sum Sum, int Steps, int Rows>
struct integer_tile {
  word_pair<V> sums[Rows];

  /// `weights(step)` gives unpacked bytes.
  template <class Weights>
  [[gnu::always_inline]] integer_tile(const rounded_run<Steps>* rows, Weights weights) {
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      const words_of<V> start = splat(Sum == byte_sum::with_signs ? 0 : rows[row].start);
      sums[row] = {start, start};
    }
// With a sanitizer's checks in each copy, unrolling would take minutes to compile.
#ifndef __SANITIZE_ADDRESS__
#pragma GCC unroll 8
#endif
    for (int step = 0; step < Steps; ++step) {
      const word_pair<V> bytes = weights(step);
#pragma GCC unroll 8
      for (int row = 0; row < Rows; ++row) {
        const words_of<V> inputs = splat(rows[row].codes[step]);
        sums[row].first = add_products(sums[row].first, bytes.first, inputs);
        sums[row].second = add_products(sums[row].second, bytes.second, inputs);
      }
    }
  }

  /// Each total takes its runs in order, so a row's bits do not depend on its tile. `addends` may
  /// be null.
  [[gnu::always_inline]] void add_to(vector_pair<V>* totals, const rounded_run<Steps>* rows,
                                     vector_pair<V> scales, const vector_pair<V>* addends) const {
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      const auto scale = V::splat(rows[row].scale);
      vector_pair<V> total = {
          V::multiply_add(value_of(sums[row].first), scales.first * scale, totals[row].first),
          V::multiply_add(value_of(sums[row].second), scales.second * scale, totals[row].second)};
      if (addends != nullptr) {
        const auto sum = V::splat(rows[row].sum);
        total = {V::multiply_add(addends->first, sum, total.first),
                 V::multiply_add(addends->second, sum, total.second)};
      }
      totals[row] = total;
    }
  }

private:
  [[gnu::always_inline]] static words_of<V> splat(std::uint32_t word) {
    return words_of<V>{} + word;
  }

  [[gnu::always_inline]] static words_of<V> add_products(words_of<V> sum, words_of<V> weights,
                                                         words_of<V> inputs) {
    if constexpr (Sum == byte_sum::by_dot) {
      sum = V::dot_bytes(sum, weights, inputs);
    } else if constexpr (Sum == byte_sum::in_halves) {
      sum = V::add_halves(sum, V::multiply_bytes(weights, inputs));
    } else {
      sum += V::join_halves(
          V::multiply_bytes(V::byte_sizes(weights), V::times_signs(inputs, weights)));
    }
    // Otherwise g++ reorders the sums of integers, and spills their terms to the stack.
    asm("" : "+v"(sum));
    return sum;
  }

  [[gnu::always_inline]] static vector_of<V> value_of(words_of<V> sum) {
    return to_floats<V>(Sum == byte_sum::in_halves ? V::join_halves(sum) : sum);
  }
};

/// A single row unpacks the weights in registers, as they come from memory.
template <class V, class Unpacker, int Steps>
[[gnu::noinline]] void multiply_one_row(const panel_task& task, const coded_layout& layout) {
  constexpr std::size_t prefetch_distance_bytes = 4096;
  const auto* run = reinterpret_cast<const rounded_run<Steps>*>(task.packed_rows);
  panel_cursor<V> cursor{task.panel};
  run_prefetcher<V> ahead(layout, task.panel + prefetch_distance_bytes, 1);
  vector_pair<V> total = {};
  for (int block = 0; block < layout.blocks; ++block) {
    const std::byte* codes = cursor.take(Unpacker::block_bytes);
#pragma GCC unroll 2
    for (int first = 0; first < block_steps; first += Steps, ++run) {
      ahead.advance();
      const integer_tile<V, byte_sum_for<V>(Unpacker::is_wide), Steps, 1> sums(
          run, [&](int step) { return Unpacker::step(layout, codes, first + step); });
      cursor.begin_run(layout);
      const vector_pair<V> addends = cursor.addends;
      if (layout.has_offsets) {
        sums.add_to(&total, run, cursor.scales, &addends);
      } else {
        sums.add_to(&total, run, cursor.scales, nullptr);
      }
    }
  }
  finish_row<V>(task, 0, total);
}

template <class V, byte_sum Sum, int Steps, int Rows>
[[gnu::noinline]] void multiply_unpacked(vector_pair<V>* totals, const rounded_run<Steps>* rows,
                                         const unpacked_blocks<V>& weights, int runs,
                                         bool has_offsets, run_prefetcher<V>& shared_ahead) {
  run_prefetcher<V> ahead = shared_ahead;
  const word_pair<V>* bytes = weights.bytes;
  for (int run = 0; run < runs; ++run, rows += Rows, bytes += Steps) {
    ahead.advance();
    const integer_tile<V, Sum, Steps, Rows> sums(rows, [&](int step) { return bytes[step]; });
    if (has_offsets) {
      sums.add_to(totals, rows, weights.scales[run], &weights.addends[run]);
    } else {
      sums.add_to(totals, rows, weights.scales[run], nullptr);
    }
  }
  shared_ahead = ahead;
}

/// Several rows share the unpacking.
template <class V, byte_sum Sum, int Steps>
void multiply_many_rows(const panel_task& task, const coded_layout& layout) {
  constexpr int runs_per_block = block_steps / Steps;
  constexpr int most_blocks = unpacked_blocks<V>::most_blocks;
  const auto* packed = reinterpret_cast<const rounded_run<Steps>*>(task.packed_rows);
  const row_tiles<V, V::integer_rows> tiles{task.out.rows};
  const std::size_t distance_bytes = layout.panel_bytes / layout.blocks * most_blocks;
  vector_pair<V> totals[most_coded_rows];
  std::memset(totals, 0, task.out.rows * sizeof(totals[0]));
  unpacked_blocks<V> weights;
  panel_cursor<V> cursor{task.panel};
  run_prefetcher<V> ahead(layout, nullptr, tiles.count + 1);
  for (int block = 0; block < layout.blocks; block += most_blocks) {
    const int blocks = layout.blocks - block < most_blocks ? layout.blocks - block : most_blocks;
    ahead.next = cursor.at + distance_bytes;
    weights.fill(layout, cursor, blocks, ahead);
    for (int index = 0; index < tiles.count; ++index) {
      const int first_row = tiles.first_row(index);
      with_constant_rows<V::integer_rows>(tiles.height(index), [&](auto rows) {
        multiply_unpacked<V, Sum, Steps, rows>(
            totals + first_row,
            packed + (first_row * layout.blocks + block * rows) * runs_per_block, weights,
            blocks * runs_per_block, layout.has_offsets, ahead);
      });
    }
  }
  for (int row = 0; row < task.out.rows; ++row) {
    finish_row<V>(task, row, totals[row]);
  }
}

template <class V, int Steps>
void multiply_runs(const panel_task& task, const coded_layout& layout) {
  if (task.out.rows == 1) {
    with_unpacker<V>(layout.format, [&]<class Unpacker>(Unpacker) {
      multiply_one_row<V, Unpacker, Steps>(task, layout);
    });
  } else if (layout.is_wide) {
    multiply_many_rows<V, byte_sum_for<V>(true), Steps>(task, layout);
  } else {
    multiply_many_rows<V, byte_sum_for<V>(false), Steps>(task, layout);
  }
}

template <class V>
void multiply_integers(const panel_task& task, const coded_layout& layout) {
  if (layout.run_steps == block_steps) {
    multiply_runs<V, block_steps>(task, layout);
  } else {
    multiply_runs<V, block_steps / 2>(task, layout);
  }
}

template <class V>
integer_kernels integer_product() {
  return {V::has_byte_dot, round_rows<V>, multiply_integers<V>};
}

}  // namespace troupe::kernels
