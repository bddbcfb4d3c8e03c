#pragma once

#include "client/bench/bench.hpp"

namespace CLI {
class App;  // NOLINT(readability-identifier-naming)
}

namespace troupe {

/// If this command is the one given, parsing leaves `options` complete.
CLI::App& add_bench_command(CLI::App& app, bench_options& options);

}  // namespace troupe
