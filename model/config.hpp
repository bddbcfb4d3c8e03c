#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/json.hpp"

namespace troupe {

/// Typed access to a checkpoint's JSON settings. Null counts as absent. A value of the wrong type,
/// or an absent one that has no fallback, throws an `error` that names the file and the key.
class config {
public:
  /// Errors begin with `place`, such as "FILE: ".
  config(std::shared_ptr<const json> object, std::string place);

  static config read(const std::filesystem::path& file);
  /// Has no keys if there is no such file.
  static config read_if_present(const std::filesystem::path& file);

  /// No width, count or length may pass this, which keeps their products within an int64.
  static constexpr int max_size = 1 << 24;

  bool has(std::string_view key) const;
  /// For the few keys whose null is not their default.
  bool is_null(std::string_view key) const;
  bool has_section(std::string_view key) const;
  /// In the file's order.
  std::vector<std::string> keys() const;
  /// Any value, as compact JSON. Absent is "null".
  std::string json_text(std::string_view key) const;
  /// Has no keys if it is absent.
  config section(std::string_view key) const;

  /// From 1 to `max_size`.
  int size(std::string_view key, std::optional<int> fallback = {}) const;
  int integer(std::string_view key, std::optional<int> fallback = {}) const;
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  /// From 1e-6 to 1e6, which keeps products and quotients of two or three within f32's range.
  double scalar(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::optional<std::string> fallback = {}) const;

  /// Absent is an empty list, and a single value is a list of one.
  std::vector<int> integers(std::string_view key) const;
  std::vector<double> scalars(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;

  /// Reads "FILE: KEY COMPLAINT".
  error fault(std::string_view key, std::string_view complaint) const;

private:
  const json* find(std::string_view key) const;
  double check_scalar(std::string_view key, double value) const;
  template <class Value>
  Value convert(std::string_view key, const json& value) const;
  template <class Value>
  Value get(std::string_view key, std::optional<Value> fallback) const;
  template <class Value>
  std::vector<Value> list(std::string_view key) const;

  std::shared_ptr<const json> object_;
  std::string place_;
};

}  // namespace troupe
