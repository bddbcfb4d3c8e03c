#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string_view>

namespace troupe {

/// Only answers go to the standard output.
inline void remark(std::string_view text) {
  fmt::print(stderr, "{}\n", text);
}

}  // namespace troupe
