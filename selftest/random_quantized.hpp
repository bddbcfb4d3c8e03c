#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/quantization.hpp"
#include "base/stored_tensor.hpp"

namespace troupe::selftest {

struct named_quantization {
  const char* name;
  quantization format;
};

/// Longer than any row of the checks.
constexpr int whole_row = 1 << 16;

/// The formats that files have, and others so that every value of every field occurs.
inline constexpr auto checked_quantizations = [] {
  using enum level_kind;
  constexpr auto f32 = number_type::f32;
  constexpr auto f16 = number_type::f16;
  constexpr auto bf16 = number_type::bf16;
  using enum offset_kind;
  return std::to_array<named_quantization>({
      {"Q8_0", {8, centred, 32, false, f16}},
      {"Q4_0", {4, centred, 32, false, f16}},
      {"Q4_1", {4, from_zero, 32, false, f16, free}},
      {"Q5_0", {5, centred, 32, false, f16}},
      {"Q2_K", {2, from_zero, 16, true, f16, free}},
      {"Q3_K", {3, centred, 16, true, f16}},
      {"Q4_K", {4, from_zero, 32, true, f16, free}},
      {"Q5_K", {5, from_zero, 32, true, f16, free}},
      {"Q6_K", {6, centred, 16, true, f16}},
      {"IQ4_NL", {4, nonlinear, 32, false, f16}},
      {"IQ4_XS", {4, nonlinear, 32, true, f16}},
      {"MXFP4", {4, fp4, 32, false, bf16}},
      {"AWQ", {4, centred, 128, false, f16, zero_points}},
      {"int8 by row", {8, centred, whole_row, false, bf16, zero_points}},
      {"fp8 by row", {8, fp8, whole_row, false, f32}},
      {"fp8 in blocks", {8, fp8, 128, false, bf16}},
      {"int8 in 16s", {8, centred, 16, false, f32, free}},
      {"6 bits in 96s", {6, from_zero, 96, false, f32}},
      {"3 bits in 64s", {3, from_zero, 64, false, bf16, free}},
      {"2 bits in 16s", {2, centred, 16, false, f32, zero_points}},
  });
}();

/// One of `checked_quantizations`.
named_quantization quantization_named(std::string_view name);

/// Every code occurs, and scales have both signs. Its products with numbers up to 1 are around 1.
/// It takes no memory. A `shuffled` one has an input order, which depends on `inputs` alone.
stored_tensor random_quantized(const quantization& format, int rows, int inputs, std::uint64_t seed,
                               bool shuffled = false);

/// The size of the level that is furthest from zero.
float largest_level(const quantization& format);

}  // namespace troupe::selftest
