#include "model/gguf/tensor_types.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>

namespace troupe {
namespace {

using code = std::uint8_t;
using row_to_write = quantized_rows::row_to_write;

/// One block's place in each array of a row. An array that the format lacks is not touched.
struct block_target {
  code* codes;
  float* scale;
  float* offset;
  std::int8_t* scale_steps;
  std::int8_t* offset_steps;
};

float half_at(const code* bytes) {
  return from_f16(static_cast<std::uint16_t>(bytes[0] | bytes[1] << 8));
}

// Fixed counts, and pointers that cannot overlap, let the compiler vectorize these loops at -O2.

/// Byte `i` of `Count` holds fields of `Bits`, from the lowest, for codes `i`, `i + Count`, …
template <int Count, int Bits>
void spread_fields(const code* __restrict bytes, code* __restrict codes) {
#pragma GCC unroll 8
  for (int field = 0; field < 8 / Bits; ++field) {
    for (int i = 0; i < Count; ++i) {
      codes[field * Count + i] = (bytes[i] >> (field * Bits)) & ((1 << Bits) - 1);
    }
  }
}

/// The same for the codes' upper bits, which begin at bit `Place`.
template <int Count, int Bits, int Place>
void add_upper_fields(const code* __restrict bytes, code* __restrict codes) {
#pragma GCC unroll 8
  for (int field = 0; field < 8 / Bits; ++field) {
    for (int i = 0; i < Count; ++i) {
      codes[field * Count + i] |= ((bytes[i] >> (field * Bits)) & ((1 << Bits) - 1)) << Place;
    }
  }
}

/// A span's codes, in runs that are each spread by themselves.
template <int Count, int Bits>
void spread_span(const code* bytes, code* codes) {
  for (int first = 0; first < span_inputs * Bits / 8; first += Count) {
    spread_fields<Count, Bits>(bytes + first, codes + first * 8 / Bits);
  }
}

/// Bit `i` of four bytes is the fifth bit of code `i`.
void add_fifth_bits(const code* bits, code* codes) {
  constexpr std::uint64_t ones = 0x0101010101010101;
  for (int part = 0; part < 4; ++part) {
    // Each byte of the word keeps its own bit, which the sum then carries to its top.
    const std::uint64_t tops = ((bits[part] * ones) & 0x8040201008040201) + 0x7f * ones;
    std::uint64_t eight = 0;
    std::memcpy(&eight, codes + 8 * part, sizeof eight);
    eight |= (tops >> 3) & (0x10 * ones);
    std::memcpy(codes + 8 * part, &eight, sizeof eight);
  }
}

void centre_signed(const code* __restrict bytes, code* __restrict codes) {
  for (int i = 0; i < 32; ++i) {
    codes[i] = bytes[i] ^ 0x80;
  }
}

void unpack_q8_0(const code* block, const block_target& into) {
  *into.scale = half_at(block);
  centre_signed(block + 2, into.codes);
}

/// IQ4_NL differs only in its levels.
void unpack_q4_0(const code* block, const block_target& into) {
  *into.scale = half_at(block);
  spread_fields<16, 4>(block + 2, into.codes);
}

void unpack_q4_1(const code* block, const block_target& into) {
  *into.scale = half_at(block);
  *into.offset = -half_at(block + 2);
  spread_fields<16, 4>(block + 4, into.codes);
}

void unpack_q5_0(const code* block, const block_target& into) {
  *into.scale = half_at(block);
  spread_fields<16, 4>(block + 6, into.codes);
  add_fifth_bits(block + 2, into.codes);
}

void unpack_q5_1(const code* block, const block_target& into) {
  *into.scale = half_at(block);
  *into.offset = -half_at(block + 2);
  spread_fields<16, 4>(block + 8, into.codes);
  add_fifth_bits(block + 4, into.codes);
}

void unpack_mxfp4(const code* block, const block_target& into) {
  // Half of 2^(byte - 127), since the levels are doubled. The last byte stands for NaN.
  *into.scale =
      block[0] == 255 ? std::numeric_limits<float>::quiet_NaN() : std::ldexp(1.0F, block[0] - 128);
  spread_fields<16, 4>(block + 1, into.codes);
}

void unpack_q2_k(const code* block, const block_target& into) {
  for (int group = 0; group < 16; ++group) {
    into.scale_steps[group] = static_cast<std::int8_t>(block[group] & 15);
    into.offset_steps[group] = static_cast<std::int8_t>(block[group] >> 4);
  }
  spread_span<32, 2>(block + 16, into.codes);
  *into.scale = half_at(block + 80);
  *into.offset = half_at(block + 82);
}

void unpack_q3_k(const code* block, const block_target& into) {
  spread_span<32, 2>(block + 32, into.codes);
  add_upper_fields<32, 1, 2>(block, into.codes);
  std::array<code, 16> steps{};
  spread_fields<8, 4>(block + 96, steps.data());
  add_upper_fields<4, 2, 4>(block + 104, steps.data());
  std::ranges::transform(steps, into.scale_steps,
                         [](code step) { return static_cast<std::int8_t>(step - 32); });
  *into.scale = half_at(block + 108);
}

/// Steps have six bits. Those of the last four groups take their upper two from the spare bits of
/// the first four.
void unpack_factors_of_q4_k(const code* block, const block_target& into) {
  *into.scale = half_at(block);
  *into.offset = half_at(block + 2);
  for (int group = 0; group < 4; ++group) {
    const int scale = block[4 + group];
    const int offset = block[8 + group];
    const int later = block[12 + group];
    into.scale_steps[group] = static_cast<std::int8_t>(scale & 63);
    into.offset_steps[group] = static_cast<std::int8_t>(offset & 63);
    into.scale_steps[4 + group] = static_cast<std::int8_t>((later & 15) | (scale >> 6) << 4);
    into.offset_steps[4 + group] = static_cast<std::int8_t>((later >> 4) | (offset >> 6) << 4);
  }
}

void unpack_q4_k(const code* block, const block_target& into) {
  unpack_factors_of_q4_k(block, into);
  spread_span<32, 4>(block + 16, into.codes);
}

void unpack_q5_k(const code* block, const block_target& into) {
  unpack_factors_of_q4_k(block, into);
  spread_span<32, 4>(block + 48, into.codes);
  add_upper_fields<32, 1, 4>(block + 16, into.codes);
}

void unpack_q6_k(const code* block, const block_target& into) {
  spread_span<64, 4>(block, into.codes);
  add_upper_fields<32, 2, 4>(block + 128, into.codes);
  add_upper_fields<32, 2, 4>(block + 160, into.codes + 128);
  std::memcpy(into.scale_steps, block + 192, 16);
  *into.scale = half_at(block + 208);
}

void unpack_iq4_xs(const code* block, const block_target& into) {
  *into.scale = half_at(block);
  for (int group = 0; group < 8; ++group) {
    const int upper = (block[2 + group / 4] >> (2 * (group % 4))) & 3;
    const int lower = (block[4 + group / 2] >> (4 * (group % 2))) & 15;
    into.scale_steps[group] = static_cast<std::int8_t>((upper << 4 | lower) - 32);
  }
  spread_span<16, 4>(block + 8, into.codes);
}

using block_unpacker = void (*)(const code*, const block_target&);

/// In every type a block has one scale.
template <block_unpacker UnpackBlock, int BlockBytes>
void unpack_row(const code* blocks, const row_to_write& row) {
  const std::size_t count = row.scales.size();
  const std::size_t codes = row.codes.size() / count;
  const std::size_t offsets = row.offsets.size() / count;
  const std::size_t scale_steps = row.scale_steps.size() / count;
  const std::size_t offset_steps = row.offset_steps.size() / count;
  for (std::size_t block = 0; block < count; ++block) {
    UnpackBlock(blocks + block * BlockBytes,
                {row.codes.data() + block * codes, row.scales.data() + block,
                 row.offsets.data() + block * offsets, row.scale_steps.data() + block * scale_steps,
                 row.offset_steps.data() + block * offset_steps});
  }
}

template <block_unpacker UnpackBlock, int BlockBytes>
constexpr gguf_type packed(std::uint32_t id, std::string_view name, quantization format) {
  return {.id = id,
          .name = name,
          .block_weights = format.has_spans ? span_inputs : format.group,
          .block_bytes = BlockBytes,
          .unpack = unpack_row<UnpackBlock, BlockBytes>,
          .format = format};
}

constexpr gguf_type plain(std::uint32_t id, std::string_view name, number_type number) {
  return {
      .id = id, .name = name, .block_bytes = static_cast<int>(size_of(number)), .number = number};
}

constexpr quantization with_offsets(int bits) {
  return {.bits = bits, .levels = level_kind::from_zero, .offsets = offset_kind::free};
}

constexpr quantization in_spans(quantization format, int group) {
  format.group = group;
  format.has_spans = true;
  return format;
}

constexpr quantization nonlinear{.bits = 4, .levels = level_kind::nonlinear};
constexpr quantization mxfp4{.bits = 4, .levels = level_kind::fp4, .scale_type = number_type::bf16};

constexpr std::array types{
    plain(0, "F32", number_type::f32),
    plain(1, "F16", number_type::f16),
    plain(30, "BF16", number_type::bf16),
    packed<unpack_q8_0, 34>(8, "Q8_0", {.bits = 8}),
    packed<unpack_q4_0, 18>(2, "Q4_0", {.bits = 4}),
    packed<unpack_q4_1, 20>(3, "Q4_1", with_offsets(4)),
    packed<unpack_q5_0, 22>(6, "Q5_0", {.bits = 5}),
    packed<unpack_q5_1, 24>(7, "Q5_1", with_offsets(5)),
    packed<unpack_q2_k, 84>(10, "Q2_K", in_spans(with_offsets(2), 16)),
    packed<unpack_q3_k, 110>(11, "Q3_K", in_spans({.bits = 3}, 16)),
    packed<unpack_q4_k, 144>(12, "Q4_K", in_spans(with_offsets(4), 32)),
    packed<unpack_q5_k, 176>(13, "Q5_K", in_spans(with_offsets(5), 32)),
    packed<unpack_q6_k, 210>(14, "Q6_K", in_spans({.bits = 6}, 16)),
    packed<unpack_q4_0, 18>(20, "IQ4_NL", nonlinear),
    packed<unpack_iq4_xs, 136>(23, "IQ4_XS", in_spans(nonlinear, 32)),
    packed<unpack_mxfp4, 17>(39, "MXFP4", mxfp4),
};

}  // namespace

const gguf_type* find_gguf_type(std::uint32_t id) {
  const auto* found = std::ranges::find(types, id, &gguf_type::id);
  return found == types.end() ? nullptr : found;
}

std::string name_of_other_gguf_type(std::uint32_t id) {
  const std::map<std::uint32_t, const char*> names{
      {9, "Q8_1"},      {15, "Q8_K"},     {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"},
      {19, "IQ1_S"},    {21, "IQ3_S"},    {22, "IQ2_S"},   {24, "I8"},     {25, "I16"},
      {26, "I32"},      {27, "I64"},      {28, "F64"},     {29, "IQ1_M"},  {31, "Q4_0_4_4"},
      {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"}, {34, "TQ1_0"},   {35, "TQ2_0"},  {40, "NVFP4"},
      {41, "Q1_0"},     {42, "Q2_0"}};
  return names.contains(id) ? names.at(id) : std::to_string(id);
}

std::string gguf_type_names() {
  std::string names;
  for (const gguf_type& type : types) {
    names.append(names.empty() ? "" : ", ").append(type.name);
  }
  return names;
}

}  // namespace troupe
