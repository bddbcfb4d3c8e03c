#pragma once

// Reading the file that `--config` names, before its keys mean anything. Faults are an `error`.

#include <string>
#include <string_view>
#include <vector>

#include "cli/yaml.hpp"

namespace troupe {

constexpr std::size_t max_config_bytes = 256 << 10;
constexpr std::string_view config_key_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";

std::string read_config_text(const std::string& path);

/// For the mistakes that look right, and that YAML's own errors put on another line.
std::string hint_for_config(const std::string& text);

/// One for each flag, in which dotted keys are nested.
std::vector<yaml_value> read_config_entries(const std::string& text, const std::string& path);

std::string flag_name_of(std::string key);

}  // namespace troupe
