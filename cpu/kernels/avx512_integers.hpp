#pragma once

#include <cstdint>

#include "cpu/kernels/avx512_vectors.hpp"

namespace troupe::kernels {

/// The members mean what they do in `avx2_integers`.
struct avx512_integers : avx512_vectors {
  using words [[gnu::vector_size(64)]] = std::uint32_t;
  using signed_words [[gnu::vector_size(64)]] = std::int32_t;

  static constexpr int integer_rows = 8;
  static constexpr bool has_byte_dot = false;

  static words multiply_bytes(words unsigned_bytes, words signed_bytes) {
    return own(_mm512_maddubs_epi16(raw(unsigned_bytes), raw(signed_bytes)));
  }
  static words add_halves(words a, words b) { return own(_mm512_add_epi16(raw(a), raw(b))); }
  static words join_halves(words halves) {
    return own(_mm512_madd_epi16(raw(halves), _mm512_set1_epi16(1)));
  }

  static words byte_sizes(words bytes) { return own(_mm512_abs_epi8(raw(bytes))); }
  static words negative_bytes(words bytes) {
    return own(_mm512_movm_epi8(_mm512_movepi8_mask(raw(bytes))));
  }
  static words times_signs(words bytes, words signs) {
    return own(_mm512_mask_sub_epi8(raw(bytes), _mm512_movepi8_mask(raw(signs)),
                                    _mm512_setzero_si512(), raw(bytes)));
  }

  static words look_up(const std::uint8_t* sixteen, words indices) {
    const __m128i table = _mm_loadu_si128(reinterpret_cast<const __m128i*>(sixteen));
    return own(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(table), raw(indices)));
  }

protected:
  static __m512i raw(words value) { return reinterpret_cast<__m512i>(value); }
  static words own(__m512i value) { return reinterpret_cast<words>(value); }
};

}  // namespace troupe::kernels
