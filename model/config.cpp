#include "model/config.hpp"

#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

namespace troupe {

config::config(std::shared_ptr<const json> object, std::string place)
    : object_(std::move(object)), place_(std::move(place)) {}

config config::read(const std::filesystem::path& file) {
  return {std::make_shared<const json>(read_json_object(file)), file.string() + ": "};
}

config config::read_if_present(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::exists(file, ignored) ? read(file)
                                                : config(nullptr, file.string() + ": ");
}

const json* config::find(std::string_view key) const {
  if (object_ == nullptr) {
    return nullptr;
  }
  const auto found = object_->find(std::string(key));
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

template <class Value>
Value config::convert(std::string_view key, const json& value) const {
  const auto require = [&](bool holds, std::string_view complaint) {
    if (!holds) {
      throw fault(key, complaint);
    }
  };
  if constexpr (std::is_same_v<Value, bool>) {
    require(value.is_boolean(), "must be true or false");
  } else if constexpr (std::is_same_v<Value, int>) {
    const double number = value.is_number() ? value.get<double>() : 0.5;
    require(number == std::floor(number) && std::abs(number) <= std::numeric_limits<int>::max(),
            "must be a 32-bit integer");
  } else if constexpr (std::is_same_v<Value, double>) {
    require(value.is_number(), "must be a number");
  } else {
    require(value.is_string(), "must be a string");
  }
  return value.get<Value>();
}

template <class Value>
Value config::get(std::string_view key, std::optional<Value> fallback) const {
  if (const json* value = find(key)) {
    return convert<Value>(key, *value);
  }
  if (!fallback) {
    throw fault(key, "is missing");
  }
  return *std::move(fallback);
}

template <class Value>
std::vector<Value> config::list(std::string_view key) const {
  std::vector<Value> values;
  const json* value = find(key);
  if (value != nullptr && value->is_array()) {
    for (const json& element : *value) {
      values.push_back(convert<Value>(key, element));
    }
  } else if (value != nullptr) {
    values.push_back(convert<Value>(key, *value));
  }
  return values;
}

bool config::has(std::string_view key) const {
  return find(key) != nullptr;
}

bool config::is_null(std::string_view key) const {
  return object_ != nullptr && object_->contains(std::string(key)) && !has(key);
}

bool config::has_section(std::string_view key) const {
  return has(key) && find(key)->is_object();
}

std::vector<std::string> config::keys() const {
  std::vector<std::string> all;
  if (object_ != nullptr) {
    for (const auto& [key, value] : object_->get_ref<const json::object_t&>()) {
      all.push_back(key);
    }
  }
  return all;
}

std::string config::json_text(std::string_view key) const {
  const json* value = find(key);
  return value != nullptr ? value->dump() : "null";
}

config config::section(std::string_view key) const {
  if (has(key) && !has_section(key)) {
    throw fault(key, "must be an object");
  }
  return {std::shared_ptr<const json>(object_, find(key)), fmt::format("{}{}.", place_, key)};
}

int config::size(std::string_view key, std::optional<int> fallback) const {
  const int value = integer(key, fallback);
  if (value < 1 || value > max_size) {
    throw fault(key, fmt::format("is {}, but must be from 1 to {}", value, max_size));
  }
  return value;
}

int config::integer(std::string_view key, std::optional<int> fallback) const {
  return get(key, fallback);
}

double config::number(std::string_view key, std::optional<double> fallback) const {
  return get(key, fallback);
}

double config::positive(std::string_view key, std::optional<double> fallback) const {
  const double value = number(key, fallback);
  if (value <= 0) {
    throw fault(key, fmt::format("is {}, but must be above 0", value));
  }
  return value;
}

double config::check_scalar(std::string_view key, double value) const {
  if (value < 1e-6 || value > 1e6) {
    throw fault(key, fmt::format("is {}, but must be from 1e-6 to 1e6", value));
  }
  return value;
}

double config::scalar(std::string_view key, std::optional<double> fallback) const {
  return check_scalar(key, number(key, fallback));
}

bool config::flag(std::string_view key, bool fallback) const {
  return get<bool>(key, fallback);
}

std::string config::text(std::string_view key, std::optional<std::string> fallback) const {
  return get(key, std::move(fallback));
}

std::vector<int> config::integers(std::string_view key) const {
  return list<int>(key);
}

std::vector<double> config::scalars(std::string_view key) const {
  std::vector<double> values = list<double>(key);
  for (const double value : values) {
    check_scalar(key, value);
  }
  return values;
}

std::vector<std::string> config::texts(std::string_view key) const {
  return list<std::string>(key);
}

error config::fault(std::string_view key, std::string_view complaint) const {
  return error(fmt::format("{}{} {}", place_, key, complaint));
}

}  // namespace troupe
