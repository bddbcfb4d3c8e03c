// The instructions that treat a register as two numbers, or as four bytes.

#include <bit>
#include <cmath>

#include "tests/emulator/device/intrinsics.hpp"
#include "tests/emulator/device/tile_product.hpp"

namespace troupe::emulator {

namespace {

/// An inexact sum gets an odd last bit, so that rounding it further cannot find a false tie.
float sum_rounded_to_odd(double left, double right) {
  const double sum = left + right;
  const double right_part = sum - left;
  const double lost = (left - (sum - right_part)) + (right - right_part);
  const auto nearest = static_cast<float>(sum);
  const double error = (sum - nearest) + lost;
  if (error == 0 || !std::isfinite(error) || std::bit_cast<std::uint32_t>(nearest) % 2 == 1) {
    return nearest;
  }
  return std::nextafter(nearest, error > 0 ? INFINITY : -INFINITY);
}

}  // namespace

std::uint32_t multiply_add_pairs(number_type type, std::uint32_t a, std::uint32_t b,
                                 std::uint32_t c) {
  const widening_table& values = values_of(type);
  const auto half = [&](int shift) -> std::uint32_t {
    const auto number = [&](std::uint32_t pair) -> double {
      return values[pair >> shift & 0xffff];
    };
    const float sum = sum_rounded_to_odd(number(a) * number(b), number(c));
    return type == number_type::f16 ? to_f16(sum) : to_bf16(sum);
  };
  return half(0) | half(16) << 16;
}

std::uint32_t permute_bytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks) {
  const std::uint64_t all = low | std::uint64_t{high} << 32;
  std::uint32_t bytes = 0;
  for (int i = 0; i < 4; ++i) {
    const std::uint32_t pick = picks >> (4 * i) & 15;
    const auto byte = static_cast<std::uint32_t>(all >> (8 * (pick % 8)) & 0xff);
    bytes |= (pick < 8 ? byte : byte / 0x80 * 0xff) << (8 * i);
  }
  return bytes;
}

}  // namespace troupe::emulator
