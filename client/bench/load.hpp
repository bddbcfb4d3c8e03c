#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "client/bench/bench.hpp"
#include "client/bench/figures.hpp"
#include "client/transfer_pool.hpp"

namespace troupe {

/// Sends requests as they fall due and have room, until all have ended or SIGINT comes.
load_record run_load(const load_options& options, std::uint64_t seed, transfer_pool& pool,
                     const server_url& route, const std::function<std::string()>& next_body);

}  // namespace troupe
