#include "client/terminal_text.hpp"

#include <fmt/core.h>

#include "base/ascii.hpp"
#include "base/excerpt.hpp"
#include "text/utf8.hpp"

namespace troupe {

std::string terminal_text(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const utf8_character next = first_character(text);
    text.remove_prefix(next.size_bytes);
    const bool is_control = next.code < 0x20 || (next.code >= 0x7f && next.code < 0xa0);
    if (!is_control || next.code == '\n' || next.code == '\t') {
      append_utf8(result, next.code);
    } else if (next.code != '\r') {
      result += fmt::format("\\x{:02x}", static_cast<unsigned>(next.code));
    }
  }
  return result;
}

std::string terminal_line(std::string_view text) {
  constexpr std::size_t max_bytes = 400;
  return terminal_text(excerpt(trim_space(text), max_bytes));
}

}  // namespace troupe
