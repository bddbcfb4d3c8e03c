#include "base/text_encoding.hpp"

#include <fmt/core.h>
#include <iconv.h>

#include <cstdint>

#include "base/error.hpp"

namespace troupe {
namespace {

using namespace std::string_view_literals;

/// Null without such a mark.
const char* wide_encoding_of(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe\0\0"sv) || bytes.starts_with("\0\0\xfe\xff"sv)) {
    return "UTF-32";
  }
  return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff") ? "UTF-16" : nullptr;
}

std::string to_utf8(std::string bytes, const char* encoding, std::string_view subject) {
  std::string text(bytes.size() / 2 * 3, '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  if (iconv_t converter = iconv_open("UTF-8", encoding);
      reinterpret_cast<std::intptr_t>(converter) != -1) {
    iconv(converter, &from, &unread, &to, &room);
    iconv_close(converter);
  }
  if (unread > 0) {
    throw error(fmt::format("{} cannot be read as {} from byte {} on; save it as UTF-8", subject,
                            encoding, bytes.size() - unread));
  }
  text.resize(text.size() - room);
  return text;
}

void unify_line_ends(std::string& text) {
  std::size_t kept = text.find('\r');
  if (kept == std::string::npos) {
    return;
  }
  for (std::size_t i = kept; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') {
      text[kept++] = text[i] == '\r' ? '\n' : text[i];
    }
  }
  text.resize(kept);
}

}  // namespace

std::string decode_text(std::string bytes, std::string_view subject) {
  if (const char* encoding = wide_encoding_of(bytes)) {
    bytes = to_utf8(std::move(bytes), encoding, subject);
  } else if (looks_like_utf16(bytes)) {
    throw error(
        fmt::format("{} seems to be UTF-16 without a byte order mark; save it as UTF-8", subject));
  }
  if (constexpr std::string_view mark = "\xef\xbb\xbf"; bytes.starts_with(mark)) {
    bytes.erase(0, mark.size());
  }
  unify_line_ends(bytes);
  return bytes;
}

bool looks_like_utf16(std::string_view bytes) {
  return wide_encoding_of(bytes) != nullptr ||
         (bytes.size() >= 2 && (bytes[0] == '\0') != (bytes[1] == '\0'));
}

}  // namespace troupe
