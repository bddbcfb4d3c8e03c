#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/ids.hpp"

namespace troupe {

/// Whether a JSON number is whole and within the limit for ids.
bool is_token_id(double number);

/// A JSON value from tokenizer.json. It knows its name, so that a read of the wrong kind throws an
/// `error` that says where the file is at fault.
struct setting {
  enum class kind { null, boolean, number, string, array, object };

  /// Null if the member is absent or JSON's null.
  const setting* find(std::string_view key) const;
  const setting& at(std::string_view key) const;

  bool flag(std::string_view key, bool if_absent) const;
  const std::string& as_string() const;
  const std::vector<setting>& as_array() const;
  double as_number() const;
  std::size_t as_count() const;
  const std::string& as_character() const;
  token_id as_token_id() const;

  kind type = kind::null;
  std::string name;   ///< Its key, or that of the array that holds it.
  double number = 0;  ///< Also a boolean, as 0 or 1.
  std::string text;
  std::vector<setting> children;
};

}  // namespace troupe
