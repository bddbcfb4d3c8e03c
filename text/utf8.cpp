#include "text/utf8.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace troupe {
namespace {

/// What a first byte promises. The range of the second byte is what rules out overlong forms,
/// surrogates and numbers above U+10FFFF.
struct sequence_shape {
  std::size_t size_bytes = 0;  ///< 0 if no character begins with this byte.
  unsigned lowest = 0x80;
  unsigned highest = 0xBF;
};

sequence_shape shape_of(unsigned char lead) {
  if (lead < 0xC2 || lead > 0xF4) {
    return {};
  }
  if (lead < 0xE0) {
    return {2};
  }
  if (lead < 0xF0) {
    return {3, lead == 0xE0 ? 0xA0U : 0x80U, lead == 0xED ? 0x9FU : 0xBFU};
  }
  return {4, lead == 0xF0 ? 0x90U : 0x80U, lead == 0xF4 ? 0x8FU : 0xBFU};
}

/// The size of the character at the start if it is one of the usual valid ones, or else 0.
std::size_t usual_size(const unsigned char* bytes) {
  const auto continues = [&](int index) { return (bytes[index] & 0xC0) == 0x80; };
  const unsigned lead = bytes[0];
  if (lead < 0x80) {
    return 1;
  }
  if (lead < 0xE0) {
    return lead >= 0xC2 && continues(1) ? 2 : 0;
  }
  return lead > 0xE0 && lead < 0xED && continues(1) && continues(2) ? 3 : 0;
}

std::size_t count_valid_bytes(std::string_view text) {
  std::size_t count = 0;
  while (count < text.size()) {
    if (std::array<unsigned char, 8> next{}; count + next.size() <= text.size()) {
      std::memcpy(next.data(), text.data() + count, next.size());
      const bool is_plain = (std::bit_cast<std::uint64_t>(next) & 0x8080'8080'8080'8080) == 0;
      if (const std::size_t size = is_plain ? next.size() : usual_size(next.data())) {
        count += size;
        continue;
      }
    }
    const auto character = first_character(text.substr(count));
    if (character.status != utf8_status::valid) {
      break;
    }
    count += character.size_bytes;
  }
  return count;
}

}  // namespace

utf8_character first_non_ascii_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  auto [size_bytes, lowest, highest] = shape_of(lead);
  if (size_bytes == 0) {
    return {replacement_character, 1, utf8_status::invalid};
  }
  char32_t code = lead & (0x7FU >> size_bytes);
  for (std::size_t i = 1; i < size_bytes; ++i) {
    if (i == text.size()) {
      return {replacement_character, i, utf8_status::truncated};
    }
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < lowest || byte > highest) {
      return {replacement_character, i, utf8_status::invalid};
    }
    code = (code << 6) | (byte & 0x3FU);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {code, size_bytes};
}

utf8_character last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && is_continuation_byte(text[start])) {
    --start;
  }
  return first_character(text.substr(start));
}

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
    code = replacement_character;
  }
  const int continuations = 1 + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  text += static_cast<char>((0xFF80U >> continuations) | (code >> (6 * continuations)));
  for (int i = continuations - 1; i >= 0; --i) {
    text += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
  }
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

bool is_valid_utf8(std::string_view text) {
  return count_valid_bytes(text) == text.size();
}

std::string to_valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (true) {
    const auto valid_bytes = count_valid_bytes(bytes);
    text += bytes.substr(0, valid_bytes);
    bytes.remove_prefix(valid_bytes);
    if (bytes.empty()) {
      return text;
    }
    append_utf8(text, replacement_character);
    bytes.remove_prefix(first_character(bytes).size_bytes);
  }
}

std::size_t count_characters(std::string_view text) {
  std::size_t count = 0;
  for (; !text.empty(); ++count) {
    text.remove_prefix(first_character(text).size_bytes);
  }
  return count;
}

std::size_t count_truncated_bytes(std::string_view text) {
  for (std::size_t count = 1; count <= std::min<std::size_t>(3, text.size()); ++count) {
    if (first_character(text.substr(text.size() - count)).status == utf8_status::truncated) {
      return count;
    }
  }
  return 0;
}

}  // namespace troupe
