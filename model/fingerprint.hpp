#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace troupe {

/// 32 hex digits that stand for the contents of the folder's config.json and weight files, wherever
/// they lie. It reads them all, and throws `error` if it cannot.
std::string fingerprint_files(const std::filesystem::path& folder);

/// Puts that off until the first call, which throws `error` if a file has changed since now. Any
/// thread may call.
std::function<std::string()> fingerprint_files_later(const std::filesystem::path& folder);

/// The same for a model that consists of just these files.
std::function<std::string()> fingerprint_listed_files_later(
    std::vector<std::filesystem::path> files);

/// Changes when a folder's config.json or weights, or any parts of a GGUF file, are written to or
/// replaced.
std::string stamp_of_model(const std::filesystem::path& place);

}  // namespace troupe
