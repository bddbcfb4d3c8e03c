#include "cli/config_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "cli/config_entries.hpp"
#include "cli/config_values.hpp"

namespace troupe {
namespace {

using words = std::vector<std::string>;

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

/// Where `message` first names `flag`, and not a longer flag.
std::size_t first_mention(std::string_view message, const flag_outline& flag) {
  std::size_t first = std::string_view::npos;
  for (const std::string& name : flag.names) {
    for (std::size_t at = message.find(name); name.starts_with("--") && at < first;
         at = message.find(name, at + 1)) {
      const std::string_view rest = message.substr(at + name.size());
      if (rest.empty() || rest[0] == '.' || !contains(config_key_characters, rest.substr(0, 1))) {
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
  hint_ = hint_for_config(text);
  words added;
  for (const yaml_value& entry : read_config_entries(text, path_)) {
    const std::string name = flag_name_of(entry.key);
    const flag_outline* flag =
        name == "--config" || name == "--help" ? nullptr : serve.find_flag(name);
    const bool is_name = entry.key.find_first_not_of(config_key_characters) == std::string::npos;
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
      arguments = config_switch_for(entry, flag, name);
    } else if (!asks_for_nothing(entry)) {
      values = config_values_for(entry, flag);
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
  const std::size_t end =
      std::min(entry.key.find_first_not_of(config_key_characters), max_key_bytes);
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
