#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace troupe {

/// Empty if `text` is not base64. It may be broken into lines, and needs no padding.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace troupe
