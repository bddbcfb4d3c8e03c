#pragma once

#include <cstdint>

#include "cpu/kernels/avx2_vectors.hpp"

namespace troupe::kernels {

/// What the kernels of quantized matrices need too, beside the compiler's operators on `words`.
struct avx2_integers : avx2_vectors {
  using words [[gnu::vector_size(32)]] = std::uint32_t;
  using signed_words [[gnu::vector_size(32)]] = std::int32_t;

  /// 8 sums, 2 weights, their signs, an input, a product and the ones nearly fill the registers.
  static constexpr int integer_rows = 4;
  /// Whether there is `dot_bytes(sums, unsigned bytes, signed bytes)`, which sums fours of
  /// products.
  static constexpr bool has_byte_dot = false;

  /// Sums pairs of products into halves of words, and saturates.
  static words multiply_bytes(words unsigned_bytes, words signed_bytes) {
    return own(_mm256_maddubs_epi16(raw(unsigned_bytes), raw(signed_bytes)));
  }
  static words add_halves(words a, words b) { return own(_mm256_add_epi16(raw(a), raw(b))); }
  static words join_halves(words halves) {
    return own(_mm256_madd_epi16(raw(halves), _mm256_set1_epi16(1)));
  }

  static words byte_sizes(words bytes) { return own(_mm256_abs_epi8(raw(bytes))); }
  static words negative_bytes(words bytes) {
    return own(_mm256_cmpgt_epi8(_mm256_setzero_si256(), raw(bytes)));
  }
  /// Where a sign is 0, the result may be anything.
  static words times_signs(words bytes, words signs) {
    return own(_mm256_sign_epi8(raw(bytes), raw(signs)));
  }

  static words look_up(const std::uint8_t* sixteen, words indices) {
    const __m128i table = _mm_loadu_si128(reinterpret_cast<const __m128i*>(sixteen));
    return own(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(table), raw(indices)));
  }

protected:
  static __m256i raw(words value) { return reinterpret_cast<__m256i>(value); }
  static words own(__m256i value) { return reinterpret_cast<words>(value); }
};

}  // namespace troupe::kernels
