#pragma once

#include <fmt/core.h>

#include <string_view>
#include <type_traits>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "base/parse_number.hpp"

namespace troupe {

/// Reads a flag's value, or throws an `error` that asks for such a `noun`.
template <class Number>
Number number_within(std::string_view text, std::string_view flag, Number least, Number most,
                     std::string_view noun = "number") {
  const auto number = parse_number<Number>(text);
  if (!number || !(*number >= least && *number <= most)) {
    throw error(fmt::format("{} is {}, but must be a {}{} from {} to {}", flag, in_quotes(text),
                            std::is_integral_v<Number> ? "whole " : "", noun, least, most));
  }
  return *number;
}

}  // namespace troupe
