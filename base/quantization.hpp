#pragma once

// Every quantized format is a case of one rule: weight = scale * level(code) - offset, where
// consecutive weights of a row share the scale and the offset. Backends know only this rule.

#include <cstdint>
#include <optional>
#include <string>

#include "base/arithmetic.hpp"
#include "base/scaled_row.hpp"

namespace troupe {

enum class level_kind {
  from_zero,  ///< The code itself. Never with 8 bits, so that every integer level fits an int8.
  centred,    ///< The code, less half the number of codes.
  nonlinear,  ///< 4 bits: the levels of GGUF's IQ4, which lie closer together near zero.
  fp4,        ///< 4 bits: twice the E2M1 number, which is an integer.
  fp8,        ///< 8 bits: the E4M3 number, never NaN. Without offsets.
};

enum class offset_kind {
  none,
  zero_points,  ///< The group's scale times its offset step. Never with spans.
  free,         ///< Stored as the scales are.
};

/// Groups, and the places where a row may be cut, are multiples of this.
constexpr int least_group = 16;

/// With spans, so many weights share a scale, and each of their groups has a small integer, its
/// step, to multiply that by. Free offsets likewise.
constexpr int span_inputs = 256;

struct quantization {
  int bits = 8;  ///< 2 to 6, or 8.
  level_kind levels = level_kind::centred;
  /// 16, or a multiple of 32; with spans, 16 or 32. A row's last group or span may be short.
  int group = 32;
  bool has_spans = false;
  number_type scale_type = number_type::f16;  ///< f32, f16 or bf16.
  offset_kind offsets = offset_kind::none;

  bool operator==(const quantization&) const = default;

  // Counts for one row.

  constexpr int groups(int inputs) const { return divide_up(inputs, group); }
  constexpr int scales(int inputs) const {
    return divide_up(inputs, has_spans ? span_inputs : group);
  }
  constexpr int scale_steps(int inputs) const { return has_spans ? groups(inputs) : 0; }
  constexpr int free_offsets(int inputs) const {
    return offsets == offset_kind::free ? scales(inputs) : 0;
  }
  constexpr int offset_steps(int inputs) const {
    if (offsets == offset_kind::free) {
      return scale_steps(inputs);
    }
    return offsets == offset_kind::zero_points ? groups(inputs) : 0;
  }

  /// What a backend needs for a row, but for padding.
  constexpr std::size_t row_bytes(int inputs) const {
    return divide_up(inputs * bits, 8) + scale_steps(inputs) + offset_steps(inputs) +
           size_of(scale_type) * (scales(inputs) + free_offsets(inputs));
  }

  /// Of any kind but fp8.
  constexpr int integer_level(int code) const {
    if (levels == level_kind::from_zero || levels == level_kind::centred) {
      return levels == level_kind::centred ? code - (1 << (bits - 1)) : code;
    }
    // Tables of bytes, from the lowest, in a form that device code can read too.
    const bool is_fp4 = levels == level_kind::fp4;
    const std::uint64_t first = is_fp4 ? 0x0c08060403020100 : 0xf6eaddcfbfad9881;
    const std::uint64_t second = is_fp4 ? 0xf4f8fafcfdfeff00 : 0x7159453526190d01;
    return static_cast<std::int8_t>((code < 8 ? first : second) >> (8 * (code % 8)));
  }

  constexpr float level(std::uint8_t code) const {
    return levels == level_kind::fp8 ? from_finite_code(number_type::fp8, code)
                                     : static_cast<float>(integer_level(code));
  }
};

/// Such as "4-bit". For logs.
std::string name_of(const quantization& format);

/// Differs whenever the formats do.
std::string full_name_of(const quantization& format);

/// The smallest that holds the weights of either without loss. There is none for fp8 and integers.
std::optional<quantization> common_quantization(const quantization& one, const quantization& other);

}  // namespace troupe
