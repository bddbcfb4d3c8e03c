#pragma once

#include <string>
#include <string_view>

namespace troupe {

/// Text as an editor saves it, in UTF-8 with line feeds. A byte order mark is dropped, and may
/// choose UTF-16 or UTF-32. Bytes without one are taken for UTF-8, and not checked.
/// Throws `error` with a message that begins with `subject`.
std::string decode_text(std::string bytes, std::string_view subject);

/// Whether `bytes` begin as a text in UTF-16 or UTF-32 does, with or without a byte order mark.
bool looks_like_utf16(std::string_view bytes);

}  // namespace troupe
