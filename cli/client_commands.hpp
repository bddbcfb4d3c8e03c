#pragma once

#include "client/bench/bench.hpp"
#include "client/chat/chat.hpp"

namespace CLI {
class App;  // NOLINT(readability-identifier-naming)
}

namespace troupe {

/// Each adds its command to `app`. If that is the one given, parsing leaves `options` complete.
CLI::App& add_chat_command(CLI::App& app, chat_options& options);
CLI::App& add_bench_command(CLI::App& app, bench_options& options);

}  // namespace troupe
