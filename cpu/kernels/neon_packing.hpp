#pragma once

// The functions do what those of avx2_packing.hpp do, to the bit for finite inputs.

#include <arm_neon.h>

#include <bit>
#include <cfloat>
#include <cstddef>
#include <cstring>

#include "cpu/kernels/coded_layout.hpp"

namespace troupe::kernels {

constexpr std::size_t transposed_bytes = 16;

template <class V, std::size_t UnitBytes>
[[gnu::always_inline]] inline void transpose_units(std::byte* to, std::size_t to_stride,
                                                   const std::byte* const* rows,
                                                   std::size_t offset) {
  const auto row = [&](int index) {
    return vld1q_u8(reinterpret_cast<const std::uint8_t*>(rows[index] + offset));
  };
  const auto store_transposed = [&](std::byte* first, auto words_at) {
    const uint32x4x2_t even = vzipq_u32(words_at(0), words_at(2));
    const uint32x4x2_t odd = vzipq_u32(words_at(1), words_at(3));
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const uint32x4_t step = vzipq_u32(even.val[i / 2], odd.val[i / 2]).val[i % 2];
      std::memcpy(first + i * to_stride, &step, sizeof(step));
    }
  };
  if constexpr (UnitBytes == 4) {
    store_transposed(to, [&](int index) { return vreinterpretq_u32_u8(row(index)); });
  } else {
    // The units of two rows pair up into words.
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      store_transposed(to + 4 * half * to_stride, [&](int index) {
        const uint16x8x2_t pairs = vzipq_u16(vreinterpretq_u16_u8(row(2 * index)),
                                             vreinterpretq_u16_u8(row(2 * index + 1)));
        return vreinterpretq_u32_u16(pairs.val[half]);
      });
    }
  }
}

/// Compares the bits, among which NaN lies above infinity.
template <class V>
float largest_in_block(const float* inputs) {
  uint32x4_t sizes = {};
#pragma GCC unroll 8
  for (int first = 0; first < block_inputs; first += 4) {
    sizes = vmaxq_u32(sizes, vreinterpretq_u32_f32(vabsq_f32(vld1q_f32(inputs + first))));
  }
  return std::bit_cast<float>(vmaxvq_u32(sizes));
}

template <class V, int Steps>
[[gnu::always_inline]] inline void round_block(rounded_run<Steps>* runs, int stride,
                                               const float* inputs, int centre) {
  const float largest = largest_in_block<V>(inputs);
  const float scale = largest / 127;
  const float factor = scale >= FLT_MIN ? 127 / largest : 0;
  const auto four = [&](int step) {
    return vqmovn_s32(vcvtnq_s32_f32(vld1q_f32(inputs + step * step_inputs) * factor));
  };
  const auto eight = [&](int step) { return vqmovn_s16(vcombine_s16(four(step), four(step + 1))); };
#pragma GCC unroll 2
  for (int first = 0; first < block_steps; first += Steps, runs += stride) {
    int sum = 0;
#pragma GCC unroll 2
    for (int step = 0; step < Steps; step += 4) {
      const int8x16_t codes = vcombine_s8(eight(first + step), eight(first + step + 2));
      std::memcpy(runs->codes + step, &codes, sizeof(codes));
      sum += vaddlvq_s8(codes);
    }
    runs->start = static_cast<std::uint32_t>(-centre * sum);
    runs->scale = scale;
    runs->sum = scale * static_cast<float>(sum);
  }
}

}  // namespace troupe::kernels
