#pragma once

#include <arm_neon.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace troupe::kernels {

/// What every 64-bit Arm core has. The members mean what they do in `avx2_vectors` and
/// `avx2_integers`.
struct neon_vectors {
  using vector = float32x4_t;
  using words = uint32x4_t;
  using signed_words = int32x4_t;
  static constexpr int lanes = 4;
  /// 24 sums, 2 weights, the bf16 mask and some inputs fill the 32 registers.
  static constexpr int tile_rows = 12;

  static vector splat(float value) { return vdupq_n_f32(value); }
  static vector load(const float* from) { return vld1q_f32(from); }
  static void store(float* to, vector value) { vst1q_f32(to, value); }

  static vector load_first(const float* from, int count, float rest = 0) {
    if (count >= lanes) [[likely]] {
      return load(from);
    }
    return vector{count > 0 ? from[0] : rest, count > 1 ? from[1] : rest,
                  count > 2 ? from[2] : rest, rest};
  }
  static void store_first(float* to, int count, vector value) {
    if (count >= lanes) [[likely]] {
      store(to, value);
      return;
    }
    for (int lane = 0; lane < count; ++lane) {
      to[lane] = value[lane];
    }
  }

  static vector load_f16(const std::byte* from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(load_halves(from)));
  }
  static vector load_bf16(const std::byte* from) {
    return vreinterpretq_f32_u32(vshll_n_u16(load_halves(from), 16));
  }
  static vector load_int8(const std::byte* from) {
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(load_bytes(from)))));
  }
  static vector load_fp8(const std::byte* from) {
    const int16x4_t shifted = vget_low_s16(vshll_n_s8(load_bytes(from), 7));
    return vcvt_f32_f16(vreinterpret_f16_s16(shifted & ~0x4000));
  }
  static void store_f16(std::byte* to, vector value) {
    const float16x4_t halves = vcvt_f16_f32(value);
    std::memcpy(to, &halves, sizeof(halves));
  }

  static vector low_bf16(vector pairs) { return shift_left<16>(pairs); }
  static vector high_bf16(vector pairs) {
    return vreinterpretq_f32_u32(vreinterpretq_u32_f32(pairs) & 0xffff0000);
  }

  template <int Bits>
  static vector shift_left(vector value) {
    return vreinterpretq_f32_u32(vreinterpretq_u32_f32(value) << Bits);
  }

  static vector multiply_add(vector a, vector b, vector c) { return vfmaq_f32(c, a, b); }

  /// A NaN in `a` comes through too.
  static vector min(vector a, vector b) { return vminq_f32(a, b); }
  static vector max(vector a, vector b) { return vmaxq_f32(a, b); }

  static vector zero_where_less(vector value, vector a, vector b) {
    return vreinterpretq_f32_u32(vbicq_u32(vreinterpretq_u32_f32(value), vcltq_f32(a, b)));
  }

  /// `distance` is 1 or 2.
  static vector exchange(vector value, int distance) {
    return distance == 1 ? vrev64q_f32(value) : vextq_f32(value, value, 2);
  }

  static words look_up(const std::uint8_t* sixteen, words indices) {
    return vreinterpretq_u32_u8(vqtbl1q_u8(vld1q_u8(sixteen), vreinterpretq_u8_u32(indices)));
  }

private:
  static int8x8_t load_bytes(const std::byte* from) {
    std::uint32_t word = 0;
    std::memcpy(&word, from, sizeof(word));
    return vreinterpret_s8_u32(vdup_n_u32(word));
  }
  static uint16x4_t load_halves(const std::byte* from) {
    return vreinterpret_u16_u8(vld1_u8(reinterpret_cast<const std::uint8_t*>(from)));
  }
};

}  // namespace troupe::kernels
