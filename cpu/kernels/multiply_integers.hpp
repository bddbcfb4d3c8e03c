#pragma once

#include "cpu/kernels/integer_tile.hpp"
#include "cpu/kernels/multiply.hpp"
#include "cpu/kernels/round_rows.hpp"
#include "cpu/kernels/unpack.hpp"

namespace troupe::kernels {

/// So few rows unpack the weights in registers, as they come from memory.
#ifdef __SANITIZE_ADDRESS__
constexpr int most_fused_rows =
    1;  // Each takes a sanitizer long to compile, and has the same bits.
#else
constexpr int most_fused_rows = 4;
#endif

template <class V, class Unpacker, int Rows>
[[gnu::noinline]] void multiply_fused(const panel_task& task, const coded_layout& layout) {
  constexpr std::size_t prefetch_distance_bytes = 4096;
  constexpr int steps = Unpacker::usual_steps;
  constexpr byte_sum sum = byte_sum_for<V>(Unpacker::is_wide, byte_sum::with_signs);
  const auto* rows = reinterpret_cast<const rounded_run<steps>*>(task.packed_rows);
  panel_cursor<V> cursor{task.panel};
  run_prefetcher<V> ahead(layout, task.panel + prefetch_distance_bytes, 1);
  vector_pair<V> totals[Rows] = {};
  for (int block = 0; block < layout.blocks; ++block) {
    const std::byte* codes = cursor.take(Unpacker::block_bytes);
    TROUPE_UNROLL
    for (int first = 0; first < block_steps; first += steps, rows += Rows) {
      ahead.advance();
      const integer_tile<V, sum, steps, Rows> sums(
          rows, [&](int step) { return Unpacker::step(layout, codes, first + step); });
      cursor.begin_run(layout);
      sums.add_to(totals, rows, cursor.scales);
      if (layout.has_offsets) {
        sums.add_offsets(totals, rows, cursor.addends);
      }
    }
  }
  TROUPE_UNROLL
  for (int row = 0; row < Rows; ++row) {
    finish_row<V>(task, row, copy_of(totals[row]));
  }
}

template <class V, byte_sum Sum, int Steps, int Rows>
[[gnu::noinline]] void multiply_unpacked(vector_pair<V>* shared_totals,
                                         const rounded_run<Steps>* rows,
                                         const unpacked_blocks<V>& weights,
                                         const run_signs<V, Steps>* signs, int runs,
                                         bool has_offsets, run_prefetcher<V>& shared_ahead) {
  run_prefetcher<V> ahead = shared_ahead;
  vector_pair<V> totals[Rows];
  TROUPE_UNROLL
  for (int row = 0; row < Rows; ++row) {
    copy_pair(totals[row], shared_totals[row]);
  }
  const word_pair<V>* bytes = weights.bytes;
  for (int run = 0; run < runs; ++run, rows += Rows, bytes += Steps) {
    ahead.advance();
    const integer_tile<V, Sum, Steps, Rows> sums(
        rows, [&](int step) { return copy_of(bytes[step]); }, signs + run);
    sums.add_to(totals, rows, weights.scales[run]);
    if (has_offsets) {
      sums.add_offsets(totals, rows, weights.addends[run]);
    }
  }
  TROUPE_UNROLL
  for (int row = 0; row < Rows; ++row) {
    copy_pair(shared_totals[row], totals[row]);
  }
  shared_ahead.next = ahead.next;
}

/// More rows share the unpacking.
template <class V, byte_sum Sum, int Steps>
void multiply_many_rows(const panel_task& task, const coded_layout& layout) {
  constexpr int runs_per_block = block_steps / Steps;
  constexpr bool flips = Sum == byte_sum::with_flips;
  constexpr int most_blocks = unpacked_blocks<V>::most_blocks / (flips ? 2 : 1);
  const auto* packed = reinterpret_cast<const rounded_run<Steps>*>(task.packed_rows);
  const row_tiles<V, V::integer_rows> tiles{task.out.rows};
  const std::size_t distance_bytes = layout.panel_bytes / layout.blocks * most_blocks;
  vector_pair<V> totals[most_coded_rows];
  std::memset(totals, 0, task.out.rows * sizeof(totals[0]));
  unpacked_blocks<V> weights;
  run_signs<V, Steps> signs[most_blocks * runs_per_block];  // Only for flips.
  panel_cursor<V> cursor{task.panel};
  run_prefetcher<V> ahead(layout, nullptr, tiles.count + 1);
  for (int block = 0; block < layout.blocks; block += most_blocks) {
    const int blocks = layout.blocks - block < most_blocks ? layout.blocks - block : most_blocks;
    ahead.next = cursor.at + distance_bytes;
    weights.fill(layout, cursor, blocks, ahead);
    if constexpr (flips) {
      for (int run = 0; run < blocks * runs_per_block; ++run) {
        signs[run].take_from(weights.bytes + run * Steps);
      }
    }
    for (int index = 0; index < tiles.count; ++index) {
      const int first_row = tiles.first_row(index);
      with_constant_rows<V::integer_rows>(tiles.height(index), [&](auto rows) {
        multiply_unpacked<V, Sum, Steps, rows>(
            totals + first_row,
            packed + (first_row * layout.blocks + block * rows) * runs_per_block, weights, signs,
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
  constexpr byte_sum wide_sum = byte_sum_for<V>(true, byte_sum::with_flips);
  if (layout.is_wide) {
    multiply_many_rows<V, wide_sum, Steps>(task, layout);
  } else {
    multiply_many_rows<V, byte_sum_for<V>(false, wide_sum), Steps>(task, layout);
  }
}

template <class V>
void multiply_integers(const panel_task& task, const coded_layout& layout) {
  static_assert(most_fused_rows <= V::integer_rows, "fused rows are packed as one tile");
  with_unpacker<V>(layout.format, [&]<class Unpacker>(Unpacker) {
    if (task.out.rows <= most_fused_rows && layout.run_steps == Unpacker::usual_steps) {
      with_constant_rows<most_fused_rows>(
          task.out.rows, [&](auto rows) { multiply_fused<V, Unpacker, rows>(task, layout); });
    } else if (layout.run_steps == block_steps) {
      multiply_runs<V, block_steps>(task, layout);
    } else {
      multiply_runs<V, block_steps / 2>(task, layout);
    }
  });
}

template <class V>
integer_kernels integer_product() {
  return {V::has_byte_dot, round_rows<V>, multiply_integers<V>};
}

}  // namespace troupe::kernels
