#include "cpu/coded_matrix.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/assert.hpp"
#include "cpu/panel_encoder.hpp"

namespace troupe {
namespace {

/// Whether a sum of 16 products with int8 inputs can pass 16 bits. Whole bytes are summed in 32.
bool overflows_a_block(const quantization& format) {
  return format.bits == 6;
}

/// Bytes are unsigned, and their centre is the level 0.
coded_layout widened_layout(const quantization& format, int inputs, int lanes) {
  coded_layout layout{.format = format,
                      .blocks = divide_up(inputs, block_inputs),
                      .panel_bytes = coded_panel_bytes(format, inputs, lanes),
                      .is_wide = format.bits == 8 || format.levels == level_kind::nonlinear,
                      .has_offsets = format.offsets != offset_kind::none};
  if (format.group < block_inputs || overflows_a_block(format)) {
    layout.run_steps = block_steps / 2;
  }
  layout.runs_per_group = format.group / (layout.run_steps * step_inputs);
  if (format.levels == level_kind::centred) {
    layout.centre = 1 << (format.bits - 1);
  } else if (format.levels == level_kind::nonlinear || format.levels == level_kind::fp4) {
    layout.centre = layout.is_wide ? 128 : 16;
    for (int code = 0; code < std::ssize(layout.table); ++code) {
      layout.table[code] = static_cast<std::uint8_t>(format.integer_level(code) + layout.centre);
    }
  }
  return layout;
}

std::optional<coded_layout> integer_layout(coded_layout layout, const integer_kernels& kernels) {
  if (kernels.multiply == nullptr || layout.format.levels == level_kind::fp8) {
    return std::nullopt;
  }
  // Centred levels have half the size, which their sums need to fit 16 bits.
  if (layout.format.levels == level_kind::from_zero) {
    layout.centre = 1 << (layout.format.bits - 1);
    layout.lift = static_cast<float>(layout.centre);
    layout.has_offsets = true;
  }
  if (layout.is_wide && !kernels.takes_unsigned_bytes) {
    layout.centre = 0;
    layout.flip = 0x80;
    for (std::uint8_t& byte : layout.table) {
      byte ^= layout.flip;
    }
  }
  return layout;
}

int rounded_words(const coded_layout& layout) {
  const std::size_t block_bytes = layout.run_steps == block_steps
                                      ? sizeof(rounded_run<block_steps>)
                                      : 2 * sizeof(rounded_run<block_steps / 2>);
  return layout.blocks * static_cast<int>(block_bytes / sizeof(float));
}

}  // namespace

coded_matrix::coded_matrix(const matrix_source& source, const kernel_set& kernels,
                           page_arena& arena, thread_pool& pool)
    : panel_matrix(source, kernels.lanes),
      kernels_(kernels),
      input_order_(source.input_order().begin(), source.input_order().end()),
      widened_(widened_layout(*source.quantized(), inputs(), lanes())),
      integers_(integer_layout(widened_, kernels.integer_product)),
      steps_(integers_ ? rounded_words(*integers_) : widened_.blocks * block_inputs),
      data_(arena.allocate(widened_.panel_bytes * panels())) {
  const matrix_reader reader(source);
  std::vector<panel_encoder> encoders(pool.threads(),
                                      panel_encoder(kernels, widened_.format, inputs()));
  pool.run(panels(), [&](int panel, int thread) {
    encoders[thread].encode(panel_at(panel), reader, {rows_of(panel, 0), rows_of(panel, 1)});
  });
}

void coded_matrix::pack_rows(float* packed, tensor_view rows, const int* picked) const {
  if (!input_order_.empty()) {
    thread_local std::vector<float> reordered;
    reordered.resize(rows.size());
    for (int row = 0; row < rows.rows; ++row) {
      const float* from = rows.row(picked != nullptr ? picked[row] : row);
      std::ranges::transform(input_order_, reordered.begin() + row * rows.columns,
                             [from](int input) { return from[input]; });
    }
    rows.data = reordered.data();
    picked = nullptr;
  }
  if (integers_) {
    kernels_.integer_product.round_rows(packed, rows, picked, *integers_);
  } else {
    kernels_.f32_product.pack_rows(packed, rows, picked, steps_);
  }
}

void coded_matrix::multiply(const panel_task& task) const {
  TROUPE_ASSERT(task.out.rows <= most_coded_rows);
  if (integers_) {
    kernels_.integer_product.multiply(task, *integers_);
  } else {
    kernels_.multiply_widened(task, widened_);
  }
}

void coded_matrix::add_row(int row, float* to) const {
  TROUPE_ASSERT(!form().gated && row >= 0 && row < rows());
  thread_local std::vector<float> weights;
  weights.resize(widened_.blocks * block_inputs);
  kernels_.widen_column(weights.data(), panel_at(row / (2 * lanes())), widened_,
                        row % (2 * lanes()));
  for (int column = 0; column < inputs(); ++column) {
    to[input_order_.empty() ? column : input_order_[column]] += weights[column];
  }
}

}  // namespace troupe
