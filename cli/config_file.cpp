#include "cli/config_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>
#include <sstream>

#include "base/file.hpp"
#include "cli/yaml.hpp"
#include "text/text_file.hpp"

namespace troupe {
namespace {

using words = std::vector<std::string>;

constexpr std::string_view name_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool is_flag(std::string_view argument) {
  return argument.size() > 1 && argument[0] == '-' && (argument[1] < '0' || argument[1] > '9');
}

struct typed_arguments {
  words others;  ///< All but `--config FILE`.
  std::optional<std::string> file;
  std::set<const flag_outline*> flags;
};

typed_arguments sort_out(const words& arguments, const command_outline& serve) {
  typed_arguments typed{.others = {arguments.front()}};
  for (auto next = arguments.begin() + 1; next != arguments.end();) {
    const auto first = next++;
    const std::size_t name_size = first->starts_with("--") ? first->find('=') : 2;
    const std::string name = is_flag(*first) ? first->substr(0, name_size) : "--model";
    const flag_outline* flag = serve.find_flag(name);
    const bool takes_values = is_flag(*first) && flag && flag->values != flag_values::none;
    if (takes_values && name == *first && next != arguments.end()) {
      ++next;
    }
    if (takes_values && flag->values == flag_values::several) {
      next = std::find_if(next, arguments.end(), is_flag);
    }
    if (name != "--config") {
      typed.flags.insert(flag);
      typed.others.insert(typed.others.end(), first, next);
    } else if (typed.file) {
      throw error("--config is given twice, but there may be only one file");
    } else {
      typed.file = next - first > 1 ? first[1] : first->substr(name.size()).erase(0, 1);
    }
  }
  return typed;
}

std::string flag_name_of(std::string key) {
  std::ranges::replace(key, '_', '-');
  return "--" + key;
}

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

std::string read_config_text(const std::string& path) {
  if (path.empty()) {
    throw error("--config needs the path of a YAML file");
  }
  if (input_file(path).size_bytes() > config_file::max_bytes) {
    throw error(fmt::format("{} is over the limit of {} KiB for --config", path,
                            config_file::max_bytes >> 10));
  }
  return read_utf8_file(path);
}

/// For the mistakes that look right, and that YAML's own errors put on another line.
std::string hint_for(const std::string& text) {
  std::istringstream lines(text);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (contains(line, "\u00a0")) {
      return fmt::format("; line {} has a no-break space, which is no space to YAML", number);
    }
    const std::size_t end = line.find_first_not_of(name_characters);
    if (end > 0 && end < line.size() && line[end] == ':' && line[end + 1] > ' ') {
      return fmt::format("; line {} lacks a space after its colon", number);
    }
  }
  return "";
}

std::vector<yaml_value> read_entries(const std::string& text, const std::string& path) {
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

/// vLLM leaves out such a flag, or reads "None" as its absence.
bool asks_for_nothing(const yaml_value& value) {
  return value.kind == yaml_kind::null || (value.kind == yaml_kind::list && value.items.empty()) ||
         (value.is_plain && (value.text == "None" || value.truth() == false));
}

/// Idle flags have no kind.
bool takes_json(const flag_outline& flag) {
  return contains(flag.kind, "JSON") || flag.kind.empty();
}

bool may_be_secret(const flag_outline& flag) {
  return flag.kind == "KEY" || flag.kind == "SECRET" || flag.kind == "URL" ||
         flag.names.front().ends_with("key");
}

std::string text_for(const yaml_value& value, const flag_outline& flag) {
  if (value.kind == yaml_kind::null) {
    throw error("has an empty item");
  }
  if (value.kind != yaml_kind::scalar) {
    if (!takes_json(flag)) {
      throw error("takes no mapping and no list of lists");
    }
    return value.to_json();
  }
  if (value.text.find('\0') != std::string::npos) {
    throw error("holds a NUL character");
  }
  if (may_be_secret(flag) && contains(value.text, "${")) {
    throw error("holds '${', but variables are not filled in here");
  }
  std::string text = value.text;
  if (value.is_plain && (flag.kind == "N" || flag.kind == "SIZE")) {
    std::erase(text, '_');  // As in 32_768.
  }
  return text;
}

words values_for(const yaml_value& entry, const flag_outline& flag) {
  if (entry.is_plain && entry.truth() && !flag.kind.empty()) {
    throw error("takes a value, not a yes or no; put it in quotes if that is the value");
  }
  if (entry.kind != yaml_kind::list) {
    return {text_for(entry, flag)};
  }
  if (flag.values == flag_values::one && (flag.kind == "LIST" || takes_json(flag))) {
    // vLLM takes the JSON of a list only as the one item of a list.
    const bool is_wrapped = entry.items.size() == 1 && entry.items.front().text.starts_with('[');
    return {is_wrapped ? entry.items.front().text : entry.to_json()};
  }
  if (flag.values == flag_values::one && entry.items.size() > 1) {
    throw error("takes one value, not a list");
  }
  words values;
  for (const yaml_value& item : entry.items) {
    values.push_back(text_for(item, flag));
  }
  return values;
}

words switch_for(const yaml_value& entry, const flag_outline& flag, const std::string& name) {
  const std::optional<bool> is_on = entry.truth();
  if (!is_on) {
    throw error("must be true or false");
  }
  const std::string chosen = *is_on ? name : "--no-" + name.substr(2);
  return flag.has_name(chosen) ? words{chosen} : words{};
}

/// Where `message` first names `flag`, and not a longer flag.
std::size_t first_mention(std::string_view message, const flag_outline& flag) {
  std::size_t first = std::string_view::npos;
  for (const std::string& name : flag.names) {
    for (std::size_t at = message.find(name); name.starts_with("--") && at < first;
         at = message.find(name, at + 1)) {
      const std::string_view rest = message.substr(at + name.size());
      if (rest.empty() || rest[0] == '.' || !contains(name_characters, rest.substr(0, 1))) {
        first = at;
      }
    }
  }
  return first;
}

}  // namespace

words config_file::expand(words arguments, const command_outline& serve) {
  if (arguments.empty() || arguments.front() != serve.name) {
    return arguments;
  }
  typed_arguments typed = sort_out(arguments, serve);
  if (!typed.file) {
    return arguments;
  }
  path_ = *typed.file;
  const std::string text = read_config_text(path_);
  hint_ = hint_for(text);
  words added;
  for (const yaml_value& entry : read_entries(text, path_)) {
    const std::string name = flag_name_of(entry.key);
    const flag_outline* flag =
        name == "--config" || name == "--help" ? nullptr : serve.find_flag(name);
    const bool is_name = entry.key.find_first_not_of(name_characters) == std::string::npos;
    if (flag == nullptr && is_name && asks_for_nothing(entry)) {
      unset_strangers_.push_back(name);
    } else if (flag == nullptr) {
      throw error(fmt::format("{} is no known flag; see 'troupe serve --help'", place_of(entry)));
    } else if (!typed.flags.contains(flag)) {
      std::ranges::move(arguments_for(entry, *flag), std::back_inserter(added));
    }
  }
  // Before a flag or at the end, where a list among them cannot take in what follows.
  arguments = std::move(typed.others);
  arguments.insert(std::ranges::find_if(arguments, is_flag), added.begin(), added.end());
  is_read_ = true;
  return arguments;
}

words config_file::arguments_for(const yaml_value& entry, const flag_outline& flag) {
  const std::string name = flag_name_of(entry.key);
  words arguments;
  words values;
  try {
    if (flag.values == flag_values::none) {
      arguments = switch_for(entry, flag, name);
    } else if (!asks_for_nothing(entry)) {
      values = values_for(entry, flag);
    } else if (name.starts_with("--api-key") || flag.kind == "SECRET") {
      // A secret that a template has failed to fill in must not open the server to all.
      throw error("has no value; give one, or leave the line out to serve without it");
    }
  } catch (const error& complaint) {
    throw error(fmt::format("{} {}", place_of(entry), complaint.what()));
  }
  for (const std::string& value : values) {
    // Joined, a value may look like a flag; but the parser overlooks an empty one.
    arguments.push_back(value.empty() ? name : fmt::format("{}={}", name, value));
    if (value.empty()) {
      arguments.emplace_back();
    }
  }
  if (!arguments.empty()) {
    settings_.push_back({flag, place_of(entry), std::move(values)});
  }
  return arguments;
}

std::string config_file::place_of(const yaml_value& entry) const {
  // Where the space after a colon is missing, the value is part of the key.
  constexpr std::size_t max_key_bytes = 80;
  const std::size_t end = std::min(entry.key.find_first_not_of(name_characters), max_key_bytes);
  return fmt::format("{}:{}: '{}{}'", path_, entry.line, entry.key.substr(0, end),
                     end < entry.key.size() ? "..." : "");
}

error config_file::locate(const error& failure) const {
  const std::string_view message = failure.what();
  if (!is_read_) {
    return error(failure.what() + hint_);
  }
  const auto mention = [&](const setting& each) { return first_mention(message, each.flag); };
  const auto blamed = std::ranges::min_element(settings_, {}, mention);
  if (blamed == settings_.end() || mention(*blamed) == std::string_view::npos) {
    return failure;
  }
  const auto is_quoted = [&](auto& value) { return !value.empty() && contains(message, value); };
  const bool tells_secret =
      may_be_secret(blamed->flag) && std::ranges::any_of(blamed->values, is_quoted);
  return error(
      fmt::format("{}: {}", blamed->place, tells_secret ? "its value is not accepted" : message));
}

}  // namespace troupe
