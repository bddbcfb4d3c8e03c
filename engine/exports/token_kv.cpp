#include "engine/exports/token_kv.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "base/assert.hpp"
#include "base/scaled_row.hpp"

namespace troupe {
namespace {

std::size_t rows_per_token(const kv_shape& shape) {
  return static_cast<std::size_t>(shape.rows_per_token()) * shape.layers * shape.heads;
}

std::size_t row_bytes(kv_shape shape, number_type type) {
  shape.type = type;
  return shape.row_bytes();
}

template <class Byte>
struct stored_row {
  number_type type;
  Byte* numbers;
  Byte* scale;  ///< Of use only in a scaled type.
};

/// Row `index` of a token, among rows laid out as in a block of `tokens`. An export has blocks
/// of 1.
template <class Byte>
stored_row<Byte> row_in(std::span<Byte> bytes, const kv_shape& shape, number_type type, int tokens,
                        int place, std::size_t index) {
  const std::size_t number_bytes = size_of(type) * shape.head_size;
  Byte* first = &bytes[index * tokens * row_bytes(shape, type)];
  return {type, first + place * number_bytes,
          first + tokens * number_bytes + place * scale_bytes(type)};
}

void copy_row(int size, stored_row<const std::byte> from, stored_row<std::byte> into) {
  if (from.type == into.type) {
    std::memcpy(into.numbers, from.numbers, size * size_of(from.type));
    std::memcpy(into.scale, from.scale, scale_bytes(from.type));
    return;
  }
  const float scale = is_scaled(from.type) ? load_number(number_type::f32, from.scale, 0) : 1;
  std::array<float, max_head_size> room;
  const std::span numbers = std::span(room).first(size);
  for (int i = 0; i < size; ++i) {
    numbers[i] = load_number(from.type, from.numbers, i) * scale;
  }
  if (is_scaled(into.type)) {
    store_scaled_row(into.type, numbers, into.numbers, 1, into.scale);
    return;
  }
  for (int i = 0; i < size; ++i) {
    store_number(into.type, into.numbers, i, numbers[i]);
  }
}

/// Without their signs, floats are in the order of their bits, and NaN lies above infinity.
template <class Bits>
float largest_by_bits(number_type type, std::span<const std::byte> numbers) {
  constexpr Bits without_sign = std::numeric_limits<Bits>::max() >> 1;
  Bits largest = 0;
  for (std::size_t at = 0; at < numbers.size(); at += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, numbers.data() + at, sizeof bits);
    largest = std::max<Bits>(largest, bits & without_sign);
  }
  return load_number(type, reinterpret_cast<const std::byte*>(&largest), 0);
}

float largest_scaled(const kv_shape& shape, number_type type, std::span<const std::byte> rows) {
  std::uint32_t largest_bits = 0;
  for (std::size_t index = 0; index < rows_per_token(shape); ++index) {
    const stored_row row = row_in(rows, shape, type, 1, 0, index);
    const float scale = load_number(number_type::f32, row.scale, 0);
    for (const std::byte code : std::span(row.numbers, shape.head_size)) {
      const float number = from_code(type, std::to_integer<std::uint8_t>(code)) * scale;
      largest_bits = std::max(largest_bits, magnitude_bits(number));
    }
  }
  return std::bit_cast<float>(largest_bits);
}

}  // namespace

std::size_t token_kv_bytes(const kv_shape& shape, number_type type) {
  return rows_per_token(shape) * row_bytes(shape, type);
}

void read_token_kv(const kv_shape& shape, std::span<const std::byte> block, int place,
                   std::span<std::byte> into) {
  TROUPE_ASSERT(block.size() == shape.block_bytes());
  TROUPE_ASSERT(into.size() == token_kv_bytes(shape, shape.type));
  for (std::size_t row = 0; row < rows_per_token(shape); ++row) {
    copy_row(shape.head_size, row_in(block, shape, shape.type, shape.block_tokens, place, row),
             row_in(into, shape, shape.type, 1, 0, row));
  }
}

void write_token_kv(const kv_shape& shape, std::span<std::byte> block, int place, number_type type,
                    std::span<const std::byte> from) {
  TROUPE_ASSERT(block.size() == shape.block_bytes());
  TROUPE_ASSERT(from.size() == token_kv_bytes(shape, type));
  for (std::size_t row = 0; row < rows_per_token(shape); ++row) {
    copy_row(shape.head_size, row_in(from, shape, type, 1, 0, row),
             row_in(block, shape, shape.type, shape.block_tokens, place, row));
  }
}

float largest_magnitude(const kv_shape& shape, number_type type,
                        std::span<const std::byte> numbers) {
  if (is_scaled(type)) {
    return largest_scaled(shape, type, numbers);
  }
  return type == number_type::f32 ? largest_by_bits<std::uint32_t>(type, numbers)
                                  : largest_by_bits<std::uint16_t>(type, numbers);
}

bool fits(number_type type, float value) {
  if (is_scaled(type)) {
    return std::isfinite(row_scale(type, magnitude_bits(value)) * largest_code(type));
  }
  std::array<std::byte, sizeof value> stored{};
  store_number(type, stored.data(), 0, value);
  return std::isfinite(load_number(type, stored.data(), 0));
}

}  // namespace troupe
