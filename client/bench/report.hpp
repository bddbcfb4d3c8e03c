#pragma once

#include <string>

#include "client/bench/bench.hpp"
#include "client/bench/figures.hpp"

namespace troupe {

std::string figures_as_table(const bench_figures& figures);

/// With the keys of `vllm bench serve`, where it has one. What is unknown is null.
std::string figures_as_json(const bench_figures& figures, const bench_options& options);

}  // namespace troupe
