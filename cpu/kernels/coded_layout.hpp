#pragma once

// A quantized matrix's panel is one stream, which a product reads from end to end. For each block
// of 32 inputs it has the codes, and then the factors of each group that begins in the block:
//
//   [the span's scales, and free offsets]  scales or scale steps  [free offsets or offset steps]
//
// Each of those has a number for each of the panel's outputs. A step of codes has a word for each
// output, with the bytes of four inputs. Narrower codes are cut into planes of 4, 2 and 1 bits, the
// lowest bits in the widest plane, and the bytes of a plane are shared by consecutive steps.
// In fp8, which is never summed in integers, a step has its inputs one after another.

#include <cstddef>
#include <cstdint>

#include "base/quantization.hpp"

namespace troupe {

/// Inputs that are rounded to int8 share a scale in blocks of so many.
constexpr int block_inputs = 32;
constexpr int step_inputs = 4;
constexpr int block_steps = block_inputs / step_inputs;

/// A task keeps the sums of all its rows on the stack.
constexpr int most_coded_rows = 192;

/// How the kernels read a panel. They unpack each code to a byte: its level, less `lift`, plus
/// `centre`.
struct coded_layout {
  quantization format;
  int blocks = 0;
  std::size_t panel_bytes = 0;
  /// A run is summed in integers. It is a block or half of one, and lies within a group.
  int run_steps = block_steps;
  int runs_per_group = 1;
  bool is_wide = false;  ///< Its levels take all of a byte.
  bool has_offsets = false;
  int centre = 0;
  float lift = 0;               ///< The offsets make up for it.
  std::uint8_t flip = 0;        ///< Turns an 8-bit code into its byte.
  std::uint8_t table[16] = {};  ///< The bytes of levels that are not evenly spaced.
};

/// Part of a row of activations, rounded to int8.
template <int Steps>
struct rounded_run {
  std::uint32_t codes[Steps];
  std::uint32_t start;  ///< Of an integer sum. It cancels what the weights' centre adds.
  float scale;
  float sum;  ///< Of the rounded inputs, for the weights' offsets.
};

}  // namespace troupe
