#include "base/base64.hpp"

#include <array>
#include <cstdint>

namespace troupe {
namespace {

constexpr int no_digit = 64;

constexpr auto digit_values = [] {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::array<std::uint8_t, 256> values{};
  values.fill(no_digit);
  for (std::uint8_t value = 0; value < no_digit; ++value) {
    values[static_cast<std::uint8_t>(digits[value])] = value;
  }
  return values;
}();

}  // namespace

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3 + 2);
  std::uint32_t bits = 0;
  int bit_count = 0;
  for (const char digit : text.substr(0, text.find_last_not_of("=\r\n") + 1)) {
    const std::uint32_t value = digit_values[static_cast<std::uint8_t>(digit)];
    if (digit == '\r' || digit == '\n') {
      continue;
    }
    if (value == no_digit) {
      return std::nullopt;
    }
    bits = (bits << 6) | value;
    bit_count += 6;
    if (bit_count >= 8) {
      bit_count -= 8;
      bytes += static_cast<char>(bits >> bit_count);
    }
  }
  return bytes;
}

}  // namespace troupe
