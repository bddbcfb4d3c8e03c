#pragma once

// A binary format's sizes and checksums stop almost every mutation. So its target also takes a
// description in JSON, from which it writes a file in which those agree.

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/json.hpp"

namespace troupe::fuzz {

/// Throws `error` if the description is not of the form that `write` reads.
inline std::string written_from(std::string_view description, std::string (*write)(const json&)) {
  try {
    return write(parse_json(description, "the description"));
  } catch (const json::exception& misfit) {
    throw error(misfit.what());
  }
}

/// Unlike `get`, it converts no fraction.
inline std::int64_t integer_in(const json& value) {
  if (!value.is_number_integer()) {
    throw error("the description needs an integer");
  }
  return value.get<std::int64_t>();
}

template <class Number>
void append_number(std::string& file, Number number) {
  file.append(reinterpret_cast<const char*>(&number), sizeof number);
}

}  // namespace troupe::fuzz
