#pragma once

#include <optional>
#include <string>
#include <vector>

namespace troupe {

enum class yaml_kind { null, scalar, list, mapping };

struct yaml_value {
  yaml_kind kind = yaml_kind::null;
  std::string text;       ///< A scalar as it was written.
  bool is_plain = false;  ///< Without quotes, so that it may be a number or a truth value.
  std::vector<yaml_value> items;
  std::string key;  ///< Of an item of a mapping. Each occurs once, with the last value given.
  int line = 0;     ///< Of that key.

  /// Adds an item to a mapping, in place of one with the same key.
  void set(yaml_value item);

  /// By YAML 1.1, which vLLM reads: also yes, no, on and off.
  std::optional<bool> truth() const;

  std::string to_json() const;
};

/// These count what aliases stand for.
constexpr int max_yaml_depth = 32;
constexpr int max_yaml_values = 1 << 14;
constexpr std::size_t max_yaml_text_bytes = 1 << 20;

/// Reads one document in UTF-8, with aliases and merge keys resolved. An `error` begins with
/// "FILE:LINE: ", and quotes nothing of the text.
yaml_value parse_yaml(const std::string& text, const std::string& file);

}  // namespace troupe
