#pragma once

// What an entry of a config file gives its flag. An `error` from here reads on from the entry's
// key.

#include <string>
#include <vector>

#include "cli/command_outline.hpp"
#include "cli/yaml.hpp"

namespace troupe {

/// vLLM leaves out such a flag, or reads "None" as its absence.
bool asks_for_nothing(const yaml_value& value);

bool may_be_secret(const flag_outline& flag);

std::vector<std::string> config_values_for(const yaml_value& entry, const flag_outline& flag);

/// For a flag without values: `name`, its opposite, or nothing if it has none.
std::vector<std::string> config_switch_for(const yaml_value& entry, const flag_outline& flag,
                                           const std::string& name);

}  // namespace troupe
