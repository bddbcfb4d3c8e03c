#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace troupe {

/// The keys in a file that has one on each line. A `#` that begins a word begins a comment. Throws
/// an `error` that names a line, and never quotes one.
std::vector<std::string> read_key_file(const std::filesystem::path& path);

}  // namespace troupe
