#include "text/text_file.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/file.hpp"
#include "text/utf8.hpp"

namespace troupe {

void require_utf8(std::string_view text, std::string_view subject, int first_line) {
  for (int line = first_line; !text.empty();) {
    const utf8_character next = first_character(text);
    if (next.status != utf8_status::valid || next.code == 0) {
      throw error(
          fmt::format("line {} of {} is not text in UTF-8; save it as that", line, subject));
    }
    line += next.code == '\n' ? 1 : 0;
    text.remove_prefix(next.size_bytes);
  }
}

std::string read_utf8_file(const std::filesystem::path& path) {
  std::string text = read_text_file(path);
  require_utf8(text, path.string());
  return text;
}

}  // namespace troupe
