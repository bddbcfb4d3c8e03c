#pragma once

#include <optional>
#include <string_view>

namespace troupe {

/// The contents of a file in web/, or of openapi.json. cmake/built_in_files.cmake defines it.
std::optional<std::string_view> find_built_in_file(std::string_view name);

}  // namespace troupe
