#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;  // NOLINT(readability-identifier-naming)
}

namespace troupe {

/// vLLM's flags that have nothing to do here, so that its command lines keep working. Parsing notes
/// those that are `given`.
void add_idle_flags(CLI::App& serve, std::vector<std::string>& given);

}  // namespace troupe
