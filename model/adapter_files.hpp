#pragma once

#include <filesystem>
#include <string>

namespace troupe {

constexpr const char* adapter_config_name = "adapter_config.json";
constexpr const char* adapter_weights_name = "adapter_model.safetensors";

/// The two files of an adapter that PEFT has saved.
struct adapter_files {
  std::filesystem::path config;
  std::filesystem::path weights;
};

/// Throws `error` if one is missing.
adapter_files find_adapter_files(const std::filesystem::path& folder);

/// For a client's `path`, which is absolute or begins at `fence`. Throws `error` unless the folder
/// and both files resolve to places inside `fence`, and that error is the same for what is missing
/// and for what lies outside.
adapter_files find_adapter_files_within(const std::filesystem::path& fence,
                                        const std::string& path);

}  // namespace troupe
