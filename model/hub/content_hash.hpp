#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace troupe {

/// Whether the file has this hash: with 64 digits its SHA-256, with 40 its SHA-1 as a Git blob.
bool has_content_hash(const std::filesystem::path& path, std::string_view hash);

/// Of the parts, end to end, in hex digits.
std::string sha256_of(std::span<const std::span<const std::byte>> parts);

}  // namespace troupe
