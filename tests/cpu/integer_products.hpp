#pragma once

#include <bit>
#include <cstdint>

#include "base/keyed_random.hpp"
#include "selftest/random_quantized.hpp"
#include "selftest/rig.hpp"

namespace troupe::test {

inline selftest::table product(const selftest::backend_factory& open, const matrix_source& source,
                               const selftest::table& in) {
  selftest::rig device(open, selftest::cacheless_limits(in.rows, 1, in.rows));
  const auto matrix = device->load_matrix(source);
  const tensor_view from = device.input(in);
  const tensor_view out = device.output(in.rows, source.outputs());
  device.run(selftest::single_run(in.rows),
             [&](step_extent) { device->linear(out, from, *matrix, activation::none); });
  return device.read_output(out);
}

/// Of all formats that are summed in integers, with few rows and with many.
inline std::uint64_t digest_of_products(const selftest::backend_factory& open) {
  selftest::table in = selftest::random_table(11, 2100, 2);
  // With a scale of 1, these are ties for the rounding to int8.
  for (int i = 0; i < 32; ++i) {
    in.values[i] = i == 0 ? 127 : static_cast<float>(i) - 16.5F;
  }
  std::uint64_t digest = 0;
  for (const auto& [name, format] : selftest::checked_quantizations) {
    if (format.levels == level_kind::fp8) {
      continue;
    }
    const matrix_source source{.parts = {selftest::random_quantized(format, 19, in.columns, 1)}};
    for (const int rows : {1, 2, 3, 4, 11}) {
      for (const float sum : product(open, source, in.slice(0, rows)).values) {
        digest = mix_bits(digest + std::bit_cast<std::uint32_t>(sum));
      }
    }
  }
  return digest;
}

/// What AVX2 gives. It lets two architectures be compared that cannot run in one program.
constexpr std::uint64_t digest_of_integer_products = 0xec28e54b2be453b2;

}  // namespace troupe::test
