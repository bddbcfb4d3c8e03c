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

}  // namespace troupe
