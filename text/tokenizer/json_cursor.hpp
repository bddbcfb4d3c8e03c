#pragma once

#include <string>
#include <string_view>

namespace troupe {

/// Reads JSON piece by piece, and copies a string only if it has escapes. The general parser takes
/// several times as long over a vocabulary, and the server's first token waits for it.
/// Every method passes over white space first, and throws `error` at what is not JSON.
class json_cursor {
public:
  explicit json_cursor(std::string_view text) : text_(text) {}

  /// The next character, which stays unread.
  char peek();

  /// Reads `word` if it comes next.
  bool skip(std::string_view word);

  /// The view lasts until the next string is read.
  std::string_view read_string();
  double read_number();

  /// As the tokenizers library reads it, which can be off in the last bit.
  double read_score();

  void expect_end();

  /// `read_element` must read one value.
  template <class ReadElement>
  void read_array(ReadElement read_element) {
    read_list("[", "]", read_element);
  }

  /// `read_value` is given each key, and must read its value.
  template <class ReadValue>
  void read_object(ReadValue read_value) {
    read_list("{", "}", [&] {
      const auto key = read_string();
      expect(":");
      read_value(key);
    });
  }

private:
  template <class ReadItem>
  void read_list(std::string_view opening, std::string_view closing, ReadItem read_item) {
    expect(opening);
    if (skip(closing)) {
      return;
    }
    do {
      read_item();
    } while (skip(","));
    expect(closing);
  }

  [[noreturn]] void fail() const;
  void expect(std::string_view word);
  void skip_space();
  std::string_view read_plain_run();
  char32_t read_escape();
  char32_t read_code_unit();

  std::string_view text_;
  std::size_t position_ = 0;
  std::string unescaped_;
};

}  // namespace troupe
