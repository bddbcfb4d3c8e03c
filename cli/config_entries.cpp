#include "cli/config_entries.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "base/error.hpp"
#include "base/file.hpp"
#include "text/text_file.hpp"

namespace troupe {
namespace {

/// Puts `entry` into `mapping`, where "a.b: 1" means "a: {b: 1}".
void set_dotted(yaml_value& mapping, yaml_value entry, int depth = 0) {
  const std::size_t dot = entry.key.find('.');
  const std::string head = entry.key.substr(0, dot);
  const auto is_same = [&](const yaml_value& item) {
    return depth == 0 ? flag_name_of(item.key) == flag_name_of(head) : item.key == head;
  };
  const auto earlier = std::ranges::find_if(mapping.items, is_same);
  yaml_value& place = earlier == mapping.items.end() ? mapping.items.emplace_back() : *earlier;
  if (dot == std::string::npos || depth == max_yaml_depth) {
    place = std::move(entry);
    return;
  }
  if (place.kind != yaml_kind::mapping) {
    place = {.kind = yaml_kind::mapping, .key = head, .line = entry.line};
  }
  entry.key.erase(0, dot + 1);
  set_dotted(place, std::move(entry), depth + 1);
}

}  // namespace

std::string read_config_text(const std::string& path) {
  if (path.empty()) {
    throw error("--config needs the path of a YAML file");
  }
  if (input_file(path).size_bytes() > max_config_bytes) {
    throw error(
        fmt::format("{} is over the limit of {} KiB for --config", path, max_config_bytes >> 10));
  }
  return read_utf8_file(path);
}

std::string hint_for_config(const std::string& text) {
  std::istringstream lines(text);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (line.find("\u00a0") != std::string::npos) {
      return fmt::format("; line {} has a no-break space, which is no space to YAML", number);
    }
    const std::size_t end = line.find_first_not_of(config_key_characters);
    if (end > 0 && end < line.size() && line[end] == ':' && line[end + 1] > ' ') {
      return fmt::format("; line {} lacks a space after its colon", number);
    }
  }
  return "";
}

std::vector<yaml_value> read_config_entries(const std::string& text, const std::string& path) {
  yaml_value document = parse_yaml(text, path);
  if (document.kind != yaml_kind::mapping && document.kind != yaml_kind::null) {
    throw error(
        fmt::format("{}:{}: the file must hold lines such as 'port: 8000'", path, document.line));
  }
  yaml_value nested;
  for (yaml_value& entry : document.items) {
    set_dotted(nested, std::move(entry));
  }
  return std::move(nested.items);
}

std::string flag_name_of(std::string key) {
  std::ranges::replace(key, '_', '-');
  return "--" + key;
}

}  // namespace troupe
