#pragma once

#include "cpu/kernels/multiply.hpp"
#include "cpu/kernels/unpack.hpp"

namespace troupe::kernels {

/// A panel's weights in f32, a piece at a time.
template <class V>
class panel_widener {
public:
  /// As many as `unpacked_blocks` has room for in bytes.
  static constexpr int most_inputs = unpacked_blocks<V>::most_blocks * block_steps;

  panel_widener(const coded_layout& layout, const std::byte* panel)
      : layout_(layout), cursor_{panel}, ahead_(layout, nullptr, 1) {}

  /// Unpacks the next piece, and gives the number of its inputs, which after the last is 0.
  int advance() {
    constexpr std::size_t prefetch_distance_bytes = 8192;
    first_input_ += inputs_;
    const int left = layout_.blocks * block_inputs - first_input_;
    inputs_ = left < most_inputs ? left : most_inputs;
    ahead_.next = cursor_.at + prefetch_distance_bytes;
    unpacked_.fill(layout_, cursor_, inputs_ / block_inputs, ahead_);
    return inputs_;
  }

  int first_input() const { return first_input_; }

  /// Calls `action(input, weights)` for each of the piece's inputs, counted from 0.
  template <class Action>
  [[gnu::always_inline]] void for_each_input(Action action) const {
    if (layout_.format.levels == level_kind::fp8) {
      widen_with(action, 256, [](const word_pair<V>& step, int index) {
        const std::byte* codes = reinterpret_cast<const std::byte*>(&step) + index * 2 * V::lanes;
        return vector_pair<V>{V::load_fp8(codes), V::load_fp8(codes + V::lanes)};
      });
    } else {
      const auto centre = static_cast<std::uint32_t>(layout_.centre);
      widen_with(action, 1, [centre](const word_pair<V>& step, int index) {
        return vector_pair<V>{to_floats<V>(((step.first >> (8 * index)) & 0xff) - centre),
                              to_floats<V>(((step.second >> (8 * index)) & 0xff) - centre)};
      });
    }
  }

private:
  /// `levels_of(step, index)` gives those of one of a step's inputs, in multiples of `unit`.
  template <class Action, class Levels>
  [[gnu::always_inline]] void widen_with(Action action, float unit, Levels levels_of) const {
    for (int step = 0, run = 0; step * step_inputs < inputs_; ++run) {
      const vector_pair<V> scales = {unpacked_.scales[run].first * unit,
                                     unpacked_.scales[run].second * unit};
      const vector_pair<V> addends =
          layout_.has_offsets ? copy_of(unpacked_.addends[run]) : vector_pair<V>{};
      for (const int end = step + layout_.run_steps; step < end; ++step) {
        TROUPE_UNROLL
        for (int index = 0; index < step_inputs; ++index) {
          const vector_pair<V> levels = levels_of(unpacked_.bytes[step], index);
          action(step * step_inputs + index,
                 vector_pair<V>{V::multiply_add(levels.first, scales.first, addends.first),
                                V::multiply_add(levels.second, scales.second, addends.second)});
        }
      }
    }
  }

  const coded_layout& layout_;
  panel_cursor<V> cursor_;
  run_prefetcher<V> ahead_;
  int first_input_ = 0;
  int inputs_ = 0;
  unpacked_blocks<V> unpacked_;
};

/// The product of a quantized panel and rows that are not rounded, packed as for f32 weights.
template <class V>
void multiply_widened(const panel_task& task, const coded_layout& layout) {
  const row_tiles<V> tiles{task.out.rows};
  vector_pair<V> totals[most_coded_rows];
  std::memset(totals, 0, task.out.rows * sizeof(totals[0]));
  const auto add = [&](int row, const vector_pair<V>& sums) {
    totals[row] = {totals[row].first + sums.first, totals[row].second + sums.second};
  };
  panel_widener<V> panel(layout, task.panel);
  while (const int inputs = panel.advance()) {
    if (task.out.rows == 1) {
      const float* row = task.packed_rows + panel.first_input();
      tile<V, 1> only;
      panel.for_each_input([&](int input, vector_pair<V> weights) {
        only.accumulate(row + input, 1, [&](int) { return weights; });
      });
      add(0, only.sums[0]);
      continue;
    }
    vector_pair<V> widened[panel_widener<V>::most_inputs];
    panel.for_each_input(
        [&](int input, vector_pair<V> weights) { copy_pair(widened[input], weights); });
    const auto* steps = reinterpret_cast<const std::byte*>(widened);
    for (int index = 0; index < tiles.count; ++index) {
      const int first_row = tiles.first_row(index);
      with_constant_rows<V::tile_rows>(tiles.height(index), [&](auto rows) {
        vector_pair<V> sums[rows];
        multiply_tile<V, panel_format::f32, rows>(
            sums, task.packed_rows + first_row * task.steps + panel.first_input() * rows, steps,
            inputs, {steps, 0});
        for (int row = 0; row < rows; ++row) {
          add(first_row + row, sums[row]);
        }
      });
    }
  }
  for (int row = 0; row < task.out.rows; ++row) {
    finish_row<V>(task, row, totals[row]);
  }
}

template <class V>
void widen_column(float* to, const std::byte* stored, const coded_layout& layout, int column) {
  panel_widener<V> panel(layout, stored);
  while (panel.advance() > 0) {
    float* piece = to + panel.first_input();
    panel.for_each_input([&](int input, vector_pair<V> weights) {
      const auto half = column < V::lanes ? weights.first : weights.second;
      piece[input] = half[column % V::lanes];
    });
  }
}

}  // namespace troupe::kernels
