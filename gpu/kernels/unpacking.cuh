#pragma once

// From a slice in shared memory to the operands of the tensor cores, all in registers. Codes of any
// width first become bytes, and those become 16-bit weights two at a time, so that widths and kinds
// of levels add to each other's code and do not multiply it.

#include "gpu/kernels/numbers.cuh"
#include "gpu/kernels/strip_layout.hpp"
#include "gpu/kernels/threads.cuh"

namespace troupe::gpu {

enum class byte_kind {
  narrow,  ///< The level plus a constant, in as many bits as the type's mantissa has.
  wide,    ///< The level plus 128, which is a bit too many for bf16.
  fp8,
};

/// What a format's codes become.
struct byte_rule {
  byte_rule(const quantization& format, number_type type) {
    const int half = 1 << (format.bits - 1);
    if (format.levels == level_kind::fp8) {
      kind = byte_kind::fp8;
    } else if (format.levels == level_kind::from_zero) {
      zero_byte = format.offsets == offset_kind::none ? 0 : half;
      middle = static_cast<float>(zero_byte);
    } else if (format.levels == level_kind::centred) {
      zero_byte = half;
    } else {
      has_table = true;
      zero_byte = format.levels == level_kind::fp4 ? 64 : 128;
      for (int code = 0; code < 16; ++code) {
        const auto byte = static_cast<std::uint32_t>(format.integer_level(code) + zero_byte);
        table[code / 4] |= byte << (8 * (code % 4));
      }
    }
    if (type == number_type::bf16 && zero_byte == 128) {
      kind = byte_kind::wide;
    }
  }

  byte_kind kind = byte_kind::narrow;
  int zero_byte = 0;
  /// Levels are counted from this one. A product and an offset that nearly cancel would each bring
  /// their own, larger rounding error.
  float middle = 0;
  bool has_table = false;
  std::uint32_t table[4] = {};
};

/// A lane's part of a turn: four words of the upper row, and four of the lower.
using lane_bytes = std::uint32_t[8];

template <int Width>
__device__ void load_plane(std::uint32_t (&words)[Width], const std::byte* codes) {
  if constexpr (Width == 1) {
    words[0] = *reinterpret_cast<const std::uint32_t*>(codes + word_start(Width, lane_index(), 0));
  } else if constexpr (Width == 2) {
    const uint2 two = *reinterpret_cast<const uint2*>(codes + word_start(Width, lane_index(), 0));
    words[0] = two.x;
    words[1] = two.y;
  } else {
#pragma unroll
    for (int i = 0; i < Width; i += 4) {
      const uint4 four =
          *reinterpret_cast<const uint4*>(codes + word_start(Width, lane_index(), i));
      words[i] = four.x;
      words[i + 1] = four.y;
      words[i + 2] = four.z;
      words[i + 3] = four.w;
    }
  }
}

template <int Width, int FirstBit>
__device__ void unpack_plane(lane_bytes& bytes, const std::byte* turn) {
  std::uint32_t words[Width];
  load_plane<Width>(words, turn + plane_bytes(FirstBit));
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const std::uint32_t word = words[i * Width / 8];
    const int shift = i * Width % 8 - FirstBit;
    const std::uint32_t moved = shift >= 0 ? word >> shift : word << -shift;
    bytes[i] = (FirstBit > 0 ? bytes[i] : 0) | (moved & byte_masks(Width) << FirstBit);
  }
}

/// A permutation picks from eight bytes, so two look up each half of the table and a third chooses.
__device__ inline void look_up_plane(lane_bytes& bytes, const std::byte* turn,
                                     const std::uint32_t (&table)[4]) {
  std::uint32_t words[4];
  load_plane<4>(words, turn);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const std::uint32_t entries = words[i] & 0x77777777;
    const std::uint32_t halves = (words[i] >> 1 & 0x44444444) | 0x32103210;
    const auto look_up = [&](int shift) {
      return ptx::permute_bytes(ptx::permute_bytes(table[0], table[1], entries >> shift),
                                ptx::permute_bytes(table[2], table[3], entries >> shift),
                                halves >> shift);
    };
    const std::uint32_t first = look_up(0);
    const std::uint32_t second = look_up(16);
    bytes[2 * i] = ptx::permute_bytes(first, second, 0x6420);
    bytes[2 * i + 1] = ptx::permute_bytes(first, second, 0x7531);
  }
}

template <int Low, int High = 0, int Strips>
__device__ void unpack_planes(lane_bytes (&bytes)[Strips], const std::byte* turns, int stride) {
#pragma unroll
  for (int strip = 0; strip < Strips; ++strip) {
    unpack_plane<Low, 0>(bytes[strip], turns + strip * stride);
    if constexpr (High > 0) {
      unpack_plane<High, Low>(bytes[strip], turns + strip * stride);
    }
  }
}

/// The strips' turns lie `stride` bytes apart.
template <int Strips>
__device__ void unpack_codes(lane_bytes (&bytes)[Strips], const std::byte* turns, int stride,
                             int bits, const byte_rule& rule) {
  if (rule.has_table) {
#pragma unroll
    for (int strip = 0; strip < Strips; ++strip) {
      look_up_plane(bytes[strip], turns + strip * stride, rule.table);
    }
  } else if (bits == 4) {
    unpack_planes<4>(bytes, turns, stride);
  } else if (bits == 8) {
    unpack_planes<8>(bytes, turns, stride);
  } else if (bits == 2) {
    unpack_planes<2>(bytes, turns, stride);
  } else if (bits == 3) {
    unpack_planes<2, 1>(bytes, turns, stride);
  } else if (bits == 5) {
    unpack_planes<4, 1>(bytes, turns, stride);
  } else {
    unpack_planes<4, 2>(bytes, turns, stride);
  }
}

constexpr std::uint32_t twice(std::uint32_t half) {
  return half * 0x00010001U;
}

/// The exact levels of two of the four bytes. A byte in the mantissa of 1,024 (f16) or of 128
/// (bf16) adds itself to that, which takes the place of a conversion.
template <number_type Type, byte_kind Kind>
__device__ std::uint32_t widen_levels(std::uint32_t bytes, int pair, int zero_byte) {
  constexpr bool is_f16 = Type == number_type::f16;
  if constexpr (Kind == byte_kind::fp8) {
    // The fields move into the type's, whose exponent has a bias of 8 or 120 more.
    const std::uint32_t tops = ptx::permute_bytes(bytes, 0, pair == 0 ? 0x1404 : 0x3424);
    const std::uint32_t small = (tops & twice(0x8000)) | (tops & twice(0x7f00)) >> (is_f16 ? 1 : 4);
    return ptx::multiply_add_pairs<Type>(small, twice(is_f16 ? 0x5c00 : 0x7b80), 0);
  } else {
    constexpr std::uint32_t base = is_f16 ? 0x6400 : 0x4300;
    constexpr std::uint32_t one = twice(is_f16 ? 0x3c00 : 0x3f80);
    constexpr std::uint32_t less_base = twice(0x8000 | base);
    const std::uint32_t raised = ptx::permute_bytes(bytes, base, pair == 0 ? 0x5150 : 0x5352);
    if constexpr (Kind == byte_kind::narrow) {
      return ptx::multiply_add_pairs<Type>(raised, one, less_base + twice(zero_byte));
    } else {
      // The eighth bit decides whether 128 is taken away, or 256.
      return ptx::multiply_add_pairs<Type>(raised & twice(0xff7f), one,
                                           less_base | (~raised & twice(0x0080)));
    }
  }
}

/// Of a lane's upper and lower row. Each word holds its number twice.
struct lane_factors {
  std::uint32_t scales[2];
  std::uint32_t addends[2];
};

__device__ inline float2 times(float2 left, float2 right) {
  return {left.x * right.x, left.y * right.y};
}

/// Of the 16 numbers from `first` on.
__device__ inline float2 load_own_pair(number_type type, const std::byte* numbers, int first) {
  const int index = first / 2 + lane_index() / 4;
  if (type == number_type::f32) {
    return reinterpret_cast<const float2*>(numbers)[index];
  }
  const std::uint32_t pair = reinterpret_cast<const std::uint32_t*>(numbers)[index];
  if (type == number_type::f16) {
    return {ptx::widen_f16(static_cast<std::uint16_t>(pair)),
            ptx::widen_f16(static_cast<std::uint16_t>(pair >> 16))};
  }
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
}

__device__ inline float2 load_own_steps(const std::byte* steps, int first) {
  const char2 pair = reinterpret_cast<const char2*>(steps + first)[lane_index() / 4];
  return {static_cast<float>(pair.x), static_cast<float>(pair.y)};
}

/// They are worked out in f32, and rounded once. The strips' factors lie `stride` bytes apart.
template <number_type Type, int Strips>
__device__ void load_factors(lane_factors (&factors)[Strips], const std::byte* numbers,
                             const std::byte* steps, int stride, const quantization& format,
                             float middle, const float2 (&per_unit)[Strips]) {
  float2 scales[Strips];
  float2 offsets[Strips] = {};
  const auto for_each_strip = [](auto action) {
#pragma unroll
    for (int i = 0; i < Strips; ++i) {
      action(i);
    }
  };
  const auto load_numbers = [&](float2(&into)[Strips], int first) {
    for_each_strip(
        [&](int i) { into[i] = load_own_pair(format.scale_type, numbers + i * stride, first); });
    if (format.has_spans) {
      for_each_strip(
          [&](int i) { into[i] = times(into[i], load_own_steps(steps + i * stride, first)); });
    }
  };
  load_numbers(scales, 0);
  if (format.offsets == offset_kind::free) {
    load_numbers(offsets, strip_rows);
  } else if (format.offsets == offset_kind::zero_points) {
    for_each_strip(
        [&](int i) { offsets[i] = times(scales[i], load_own_steps(steps + i * stride, 0)); });
  }
  for_each_strip([&](int i) {
    float2 scale = scales[i];
    float2 addend = {fmaf(middle, scale.x, -offsets[i].x), fmaf(middle, scale.y, -offsets[i].y)};
    if constexpr (Type == number_type::f16) {
      scale = times(scale, per_unit[i]);
      addend = times(addend, per_unit[i]);
    }
    factors[i] = {{ptx::pack<Type>(scale.x, scale.x), ptx::pack<Type>(scale.y, scale.y)},
                  {ptx::pack<Type>(addend.x, addend.x), ptx::pack<Type>(addend.y, addend.y)}};
  });
}

/// The 16 x 16 operand that has the lane's codes from 4 * `word` on.
template <number_type Type, byte_kind Kind>
__device__ void make_operand(std::uint32_t (&operand)[4], const lane_bytes& bytes, int word,
                             const lane_factors& factors, int zero_byte) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int row = i % 2;
    operand[i] = ptx::multiply_add_pairs<Type>(
        widen_levels<Type, Kind>(bytes[4 * row + word], i / 2, zero_byte), factors.scales[row],
        factors.addends[row]);
  }
}

}  // namespace troupe::gpu
