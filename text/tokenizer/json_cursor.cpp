#include "text/tokenizer/json_cursor.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>

#include "base/error.hpp"
#include "text/utf8.hpp"

namespace troupe {

void json_cursor::fail() const {
  throw error("its JSON is wrong or cut short at byte " + std::to_string(position_));
}

void json_cursor::skip_space() {
  const auto is_space = [](char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; };
  position_ = std::find_if_not(text_.begin() + position_, text_.end(), is_space) - text_.begin();
}

char json_cursor::peek() {
  skip_space();
  if (position_ == text_.size()) {
    fail();
  }
  return text_[position_];
}

bool json_cursor::skip(std::string_view word) {
  const bool found =
      peek() == word.front() && (word.size() == 1 || text_.substr(position_).starts_with(word));
  position_ += found ? word.size() : 0;
  return found;
}

void json_cursor::expect(std::string_view word) {
  if (!skip(word)) {
    fail();
  }
}

void json_cursor::expect_end() {
  skip_space();
  if (position_ != text_.size()) {
    fail();
  }
}

double json_cursor::read_number() {
  skip_space();
  double number = 0;
  const auto [end, status] =
      std::from_chars(text_.data() + position_, text_.data() + text_.size(), number);
  if (status != std::errc() || !std::isfinite(number)) {
    fail();
  }
  position_ = end - text_.data();
  return number;
}

// The library rounds the digits to a double and then divides. That bit decides between two cuts of
// a word that have the same tokens in another order.
double json_cursor::read_score() {
  skip_space();
  const auto begin = position_;
  const double nearest = read_number();
  std::string digits(text_.substr(begin, position_ - begin));
  const auto point = digits.find('.');
  if (point == std::string::npos) {
    return nearest;
  }
  const auto decimals = digits.size() - point - 1;
  digits.erase(point, 1);
  std::int64_t whole = 0;
  const char* end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data(), end, whole);
  constexpr std::size_t max_exact_power = 22;
  if (parsed.ec != std::errc() || parsed.ptr != end || decimals > max_exact_power) {
    return nearest;
  }
  return static_cast<double>(whole) / std::pow(10.0, static_cast<double>(decimals));
}

std::string_view json_cursor::read_string() {
  expect("\"");
  const auto first_run = read_plain_run();
  if (text_[position_++] == '"') {
    return first_run;
  }
  unescaped_ = first_run;
  do {
    append_utf8(unescaped_, read_escape());
    unescaped_ += read_plain_run();
  } while (text_[position_++] != '"');
  return unescaped_;
}

/// Stops at a quote or a backslash.
std::string_view json_cursor::read_plain_run() {
  const auto rest = text_.substr(position_);
  std::size_t size = 0;
  while (size < rest.size()) {
    const auto character = first_character(rest.substr(size));
    if (character.code == '"' || character.code == '\\') {
      position_ += size;
      return rest.substr(0, size);
    }
    if (character.code < ' ' || character.status != utf8_status::valid) {
      break;
    }
    size += character.size_bytes;
  }
  position_ += size;
  fail();
}

/// From just after the backslash.
char32_t json_cursor::read_escape() {
  constexpr std::string_view letters = "\"\\/bfnrt";
  constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";
  const char letter = position_ < text_.size() ? text_[position_++] : '\0';
  if (const auto index = letters.find(letter); index != std::string_view::npos) {
    return static_cast<unsigned char>(meanings[index]);
  }
  if (letter != 'u') {
    fail();
  }
  const auto first = read_code_unit();
  if (first < 0xD800 || first > 0xDFFF) {
    return first;
  }
  if (first > 0xDBFF || !text_.substr(position_).starts_with("\\u")) {
    fail();
  }
  position_ += 2;
  const auto second = read_code_unit();
  if (second < 0xDC00 || second > 0xDFFF) {
    fail();
  }
  return 0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00);
}

char32_t json_cursor::read_code_unit() {
  const auto digits = text_.substr(position_, 4);
  std::uint32_t unit = 0;
  const auto* end = std::from_chars(digits.data(), digits.data() + digits.size(), unit, 16).ptr;
  if (end - digits.data() != 4) {
    fail();
  }
  position_ += 4;
  return unit;
}

}  // namespace troupe
