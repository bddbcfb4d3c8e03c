#include "model/gguf/architecture_keys.hpp"

#include <fmt/core.h>

#include "base/excerpt.hpp"

namespace troupe {

void architecture_keys::require(std::string_view key, int value) {
  if (const int given = integer(key, value); given != value) {
    throw fault(key, fmt::format("is {}, but only {} is supported here", given, value));
  }
}

void architecture_keys::refuse_unasked() const {
  for (const std::string& key : all_.keys()) {
    if (key.starts_with(prefix_) && !asked_.contains(key)) {
      throw all_.fault(excerpt(key), "is not supported");
    }
  }
}

}  // namespace troupe
