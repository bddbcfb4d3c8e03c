#pragma once

// Weights one by one and in f32, for the plain product and for embeddings.

#include "gpu/kernels/numbers.cuh"
#include "gpu/kernels/weights_view.hpp"

namespace troupe::gpu {

__device__ inline std::uint8_t load_code(const strip_layout& layout, const std::byte* strip,
                                         int row, int column) {
  const std::byte* slice = strip + column / slice_columns * layout.slice_code_bytes;
  unsigned code = 0;
  for_each_plane(layout.format.bits, [&](plane of) {
    const code_place place = place_of_code(layout.format.bits, of, row, column % slice_columns);
    const auto byte = static_cast<unsigned>(slice[place.byte]);
    code |= (byte >> place.shift & byte_masks(of.width)) << of.first_bit;
  });
  return static_cast<std::uint8_t>(code);
}

/// It has the bits of `quantized_rows::dequantize`.
__device__ inline float load_packed(const strip_layout& layout, const std::byte* strip, int row,
                                    int column) {
  const quantization& format = layout.format;
  const auto number = [&](int kind) {
    return load(format.scale_type, strip + layout.numbers_of(column),
                kind * strip_rows + factor_place(row));
  };
  const auto step = [&](int kind) {
    const std::byte* steps = strip + layout.steps_of(column) + kind * strip_rows;
    return static_cast<float>(static_cast<std::int8_t>(steps[factor_place(row)]));
  };
  const float scale = format.has_spans ? number(0) * step(0) : number(0);
  float offset = 0;
  if (format.offsets == offset_kind::zero_points) {
    offset = scale * step(0);
  } else if (format.offsets == offset_kind::free) {
    offset = format.has_spans ? number(1) * step(1) : number(1);
  }
  return scale * format.level(load_code(layout, strip, row, column)) - offset;
}

__device__ inline float load(const weights_view& weights, int row, int input) {
  if (!weights.is_packed()) {
    return load(static_cast<const tensor_view&>(weights), row, input);
  }
  const int column = weights.column_of_input != nullptr ? weights.column_of_input[input] : input;
  return load_packed(weights.layout, weights.strip(row / strip_rows), row % strip_rows, column);
}

}  // namespace troupe::gpu
