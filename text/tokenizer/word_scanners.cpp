#include "text/tokenizer/word_scanners.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "text/tokenizer/unicode.hpp"
#include "text/tokenizer/word_patterns.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

using enum character_kind;

/// By byte. It knows nothing of those that are not ASCII.
constexpr std::array<character_kind, 256> ascii_kinds = [] {
  std::array<character_kind, 256> kinds{};
  for (int code = 0; code < 128; ++code) {
    const bool is_letter = (code | 32) >= 'a' && (code | 32) <= 'z';
    const bool is_space = code == ' ' || (code >= '\t' && code <= '\r');
    kinds[code] = is_space ? space : other;
    kinds[code] = code >= '0' && code <= '9' ? number : kinds[code];
    kinds[code] = is_letter ? letter : kinds[code];
  }
  return kinds;
}();

character_kind ascii_kind(char byte) {
  return ascii_kinds[static_cast<unsigned char>(byte)];
}

/// For a code below U+10000.
inline character_kind remembered_kind(char32_t code) {
  static std::array<std::atomic<character_kind>, 0x10000> known;
  character_kind kind = known[code].load(std::memory_order_relaxed);
  if (kind == unknown) [[unlikely]] {
    kind = kind_of(code);
    known[code].store(kind, std::memory_order_relaxed);
  }
  return kind;
}

struct character {
  character_kind kind = unknown;  ///< At the end of the text.
  std::size_t end = 0;
};

inline character character_at(std::string_view text, std::size_t at) {
  if (at == text.size()) {
    return {unknown, at};
  }
  if (const character_kind kind = ascii_kind(text[at]); kind != unknown) {
    return {kind, at + 1};
  }
  const auto lead = static_cast<unsigned char>(text[at]);
  const auto tail = [&](int index) { return text[at + index] & 0x3FU; };
  if (lead < 0xE0) {
    return {remembered_kind((lead & 0x1FU) << 6 | tail(1)), at + 2};
  }
  if (lead < 0xF0) {
    return {remembered_kind((lead & 0x0FU) << 12 | tail(1) << 6 | tail(2)), at + 3};
  }
  return {kind_of(first_character(text.substr(at)).code), at + 4};
}

/// Of the characters that are like `last` and follow it.
inline std::size_t end_of_run(std::string_view text, character last) {
  for (std::size_t at = last.end;;) {
    while (at < text.size() && ascii_kind(text[at]) == last.kind) {
      ++at;
    }
    const character next = character_at(text, at);
    if (next.kind != last.kind) {
      return at;
    }
    at = next.end;
  }
}

/// `\s+(?!\S)|\s+` in a run of white space that ends at `end`.
std::size_t without_last_space(std::string_view text, std::size_t end) {
  const std::size_t last = end - last_character(text.substr(0, end)).size_bytes;
  return end == text.size() || last == 0 ? end : last;
}

/// 0 if the text does not begin with one.
std::size_t contraction_size(std::string_view text, bool ignores_case) {
  if (text.front() != '\'') {
    return 0;
  }
  const auto is_like = [&](char given, char wanted) {
    return given == wanted || (ignores_case && given == wanted - 32);
  };
  for (const std::string_view ending : {"s", "t", "m", "d", "re", "ve", "ll"}) {
    if (std::ranges::equal(text.substr(1, ending.size()), ending, is_like)) {
      return 1 + ending.size();
    }
  }
  return ignores_case && text.starts_with("'ſ") ? 3 : 0;
}

std::size_t scan_byte_level(std::string_view text) {
  if (const std::size_t size = contraction_size(text, /*ignores_case=*/false)) {
    return size;
  }
  const character first = character_at(text, text.front() == ' ' && text.size() > 1 ? 1 : 0);
  const std::size_t end = end_of_run(text, first);
  return first.kind == space ? without_last_space(text, end) : end;
}

template <int MostDigits>
std::size_t scan_like_llama3(std::string_view text) {
  if (const std::size_t size = contraction_size(text, /*ignores_case=*/true)) {
    return size;
  }
  character first = character_at(text, 0);
  if (first.kind == letter) {
    return end_of_run(text, first);
  }
  character next = character_at(text, first.end);
  if (first.kind == number) {
    for (int digits = 1; digits < MostDigits && next.kind == number; ++digits) {
      first = std::exchange(next, character_at(text, next.end));
    }
    return first.end;
  }
  constexpr std::string_view breaks = "\r\n";
  if (next.kind == letter && text.front() != '\r' && text.front() != '\n') {
    return end_of_run(text, next);
  }
  if (first.kind == other || (text.front() == ' ' && next.kind == other)) {
    const std::size_t end = end_of_run(text, first.kind == other ? first : next);
    return std::min(text.find_first_not_of(breaks, end), text.size());
  }
  const std::size_t end = end_of_run(text, first);
  const std::size_t last_break = text.find_last_of(breaks, end - 1);
  return last_break != std::string_view::npos ? last_break + 1 : without_last_space(text, end);
}

}  // namespace

word_scanner scanner_for(std::string_view regex) {
  if (regex == byte_level_words) {
    return scan_byte_level;
  }
  if (regex == llama3_words) {
    return scan_like_llama3<3>;
  }
  return regex == qwen2_words ? scan_like_llama3<1> : nullptr;
}

std::size_t find_number(std::string_view text) {
  for (std::size_t at = 0;;) {
    while (at < text.size() && static_cast<unsigned char>(text[at]) < 0x80 &&
           static_cast<unsigned char>(text[at] - '0') > 9) {
      ++at;
    }
    const character next = character_at(text, at);
    if (next.kind == number || next.kind == unknown) {
      return at;
    }
    at = next.end;
  }
}

}  // namespace troupe
