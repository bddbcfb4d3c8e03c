#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace troupe {

/// Throws an `error` that names the first line with a NUL, or with bytes that are not UTF-8.
void require_utf8(std::string_view text, std::string_view subject, int first_line = 1);

/// `read_text_file`, for a format whose parser would let bytes of another encoding through.
std::string read_utf8_file(const std::filesystem::path& path);

}  // namespace troupe
