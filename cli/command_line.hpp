#pragma once

#include <string>
#include <variant>
#include <vector>

#include "cli/selftest.hpp"
#include "cli/serve_options.hpp"
#include "client/bench/bench.hpp"
#include "client/chat/chat.hpp"

namespace troupe {

/// The answer to --help, --version or `troupe completion`.
struct text_to_print {
  std::string text;
};

using command =
    std::variant<text_to_print, serve_options, selftest_options, chat_options, bench_options>;

/// `arguments` are those after the program's name. Throws `error` for wrong ones.
command parse_command_line(std::vector<std::string> arguments);

/// Arguments that mean the same, with the flags of any --config file in its place, so that parsing
/// them reads that file no more. They may hold its secrets, which must stay out of a process's
/// visible arguments. Throws as `parse_command_line` does.
std::vector<std::string> expand_arguments(std::vector<std::string> arguments);

}  // namespace troupe
