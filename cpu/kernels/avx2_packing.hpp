#pragma once

#include <immintrin.h>

#include <cfloat>
#include <cstddef>
#include <cstring>

#include "cpu/kernels/coded_layout.hpp"

namespace troupe::kernels {

/// Of what `transpose_units` writes for each step.
constexpr std::size_t transposed_bytes = 32;

/// Transposes 16 bytes from each of `32 / UnitBytes` rows. Each half of the registers holds one
/// square, and repeated perfect shuffles transpose both squares at once.
template <class V, std::size_t UnitBytes>
[[gnu::always_inline]] inline void transpose_units(std::byte* to, std::size_t to_stride,
                                                   const std::byte* const* rows,
                                                   std::size_t offset) {
  constexpr int side = 16 / UnitBytes;
  __m256i square[side];
#pragma GCC unroll 8
  for (int i = 0; i < side; ++i) {
    square[i] = _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(rows[side + i] + offset),
                                    reinterpret_cast<const __m128i*>(rows[i] + offset));
  }
#pragma GCC unroll 3
  for (int round = 1; round < side; round *= 2) {
    __m256i shuffled[side];
#pragma GCC unroll 4
    for (int i = 0; i < side / 2; ++i) {
      const __m256i a = square[i];
      const __m256i b = square[side / 2 + i];
      shuffled[2 * i] = UnitBytes == 2 ? _mm256_unpacklo_epi16(a, b) : _mm256_unpacklo_epi32(a, b);
      shuffled[2 * i + 1] =
          UnitBytes == 2 ? _mm256_unpackhi_epi16(a, b) : _mm256_unpackhi_epi32(a, b);
    }
#pragma GCC unroll 8
    for (int i = 0; i < side; ++i) {
      square[i] = shuffled[i];
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < side; ++i) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + i * to_stride), square[i]);
  }
}

/// A block of inputs as int8. All sets of x86 round with AVX2, whose vector is a block.
template <class V>
struct rounded_block {
  __m256i codes;
  float scale;  ///< Not finite if an input is not, and then neither is any product.

  explicit rounded_block(const float* inputs) {
    const float largest = largest_size(inputs);
    scale = largest / 127;
    const __m256 factor = _mm256_set1_ps(scale >= FLT_MIN ? 127 / largest : 0);
    const auto eight = [&](int first) {
      return _mm256_cvtps_epi32(_mm256_loadu_ps(inputs + first) * factor);
    };
    const __m256i interleaved = _mm256_packs_epi16(_mm256_packs_epi32(eight(0), eight(8)),
                                                   _mm256_packs_epi32(eight(16), eight(24)));
    codes = _mm256_permutevar8x32_epi32(interleaved, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  }

  /// Each word has two sums over its run: of the first two codes of each step, and of the last two.
  template <int Steps>
  __m256i half_sums() const {
    __m256i sums = _mm256_maddubs_epi16(_mm256_set1_epi8(1), codes);
    sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, 0b01001110));
    sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, 0b10110001));
    return Steps == block_steps ? _mm256_add_epi16(sums, _mm256_permute2x128_si256(sums, sums, 1))
                                : sums;
  }

private:
  /// Compares the bits, among which NaN lies above infinity.
  static float largest_size(const float* inputs) {
    const auto sizes = [&](int first) {
      return _mm256_and_si256(_mm256_castps_si256(_mm256_loadu_ps(inputs + first)),
                              _mm256_set1_epi32(0x7fffffff));
    };
    const __m256i eight = _mm256_max_epi32(_mm256_max_epi32(sizes(0), sizes(8)),
                                           _mm256_max_epi32(sizes(16), sizes(24)));
    __m128i four = _mm_max_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
    four = _mm_max_epi32(four, _mm_shuffle_epi32(four, 0b01001110));
    four = _mm_max_epi32(four, _mm_shuffle_epi32(four, 0b10110001));
    return _mm_cvtss_f32(_mm_castsi128_ps(four));
  }
};

/// Writes the block's runs, `stride` apart.
template <class V, int Steps>
[[gnu::always_inline]] inline void round_block(rounded_run<Steps>* runs, int stride,
                                               const float* inputs, int centre) {
  const rounded_block<V> block(inputs);
  const __m256i halves = block.template half_sums<Steps>();
  const __m256i less_centre = _mm256_set1_epi16(static_cast<short>(-centre));
  const __m256i starts = V::has_byte_dot ? _mm256_madd_epi16(halves, less_centre)
                                         : _mm256_mullo_epi16(halves, less_centre);
  const __m256 sums = _mm256_cvtepi32_ps(_mm256_madd_epi16(halves, _mm256_set1_epi16(1)));
  using eight_words [[gnu::vector_size(32)]] = std::uint32_t;
#pragma GCC unroll 2
  for (int step = 0; step < block_steps; step += Steps, runs += stride) {
    std::memcpy(runs->codes, reinterpret_cast<const std::byte*>(&block.codes) + step * step_inputs,
                sizeof(runs->codes));
    runs->start = reinterpret_cast<eight_words>(starts)[step];
    runs->scale = block.scale;
    runs->sum = block.scale * sums[step];
  }
}

}  // namespace troupe::kernels
