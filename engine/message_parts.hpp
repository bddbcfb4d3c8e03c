#pragma once

// A message's content is a string or, where it has images, an array of parts.

#include <string_view>

#include "base/json.hpp"

namespace troupe {

json as_parts(json content);

/// With `gap` between the two, unless one is empty.
json joined(json first, std::string_view gap, json second);

}  // namespace troupe
