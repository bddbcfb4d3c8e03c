#include "cli/config_values.hpp"

#include <optional>

#include "base/error.hpp"

namespace troupe {
namespace {

using words = std::vector<std::string>;

/// Idle flags have no kind.
bool takes_json(const flag_outline& flag) {
  return flag.kind.find("JSON") != std::string::npos || flag.kind.empty();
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
  if (may_be_secret(flag) && value.text.find("${") != std::string::npos) {
    throw error("holds '${', but variables are not filled in here");
  }
  std::string text = value.text;
  if (value.is_plain && (flag.kind == "N" || flag.kind == "SIZE")) {
    std::erase(text, '_');  // As in 32_768.
  }
  return text;
}

}  // namespace

bool asks_for_nothing(const yaml_value& value) {
  return value.kind == yaml_kind::null || (value.kind == yaml_kind::list && value.items.empty()) ||
         (value.is_plain && (value.text == "None" || value.truth() == false));
}

bool may_be_secret(const flag_outline& flag) {
  return flag.kind == "KEY" || flag.kind == "SECRET" || flag.kind == "URL" ||
         flag.names.front().ends_with("key");
}

words config_values_for(const yaml_value& entry, const flag_outline& flag) {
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

words config_switch_for(const yaml_value& entry, const flag_outline& flag,
                        const std::string& name) {
  const std::optional<bool> is_on = entry.truth();
  if (!is_on) {
    throw error("must be true or false");
  }
  const std::string chosen = *is_on ? name : "--no-" + name.substr(2);
  return flag.has_name(chosen) ? words{chosen} : words{};
}

}  // namespace troupe
