#pragma once

#include <string>
#include <string_view>

#include "cli/command_outline.hpp"

namespace troupe {

/// A script that has `shell` complete the program's commands, flags and values. A flag's kind
/// chooses its values: files, folders, or the words of a kind in lower case, such as "on|off".
/// Throws `error` for a shell other than bash, zsh and fish.
std::string completion_script(std::string_view shell, const command_outline& program);

}  // namespace troupe
