#pragma once

#include <string>
#include <vector>

namespace troupe {

/// Logs who may call the server, and warns of keys that look like mistakes. It quotes none.
void report_keys(const std::vector<std::string>& keys);

}  // namespace troupe
