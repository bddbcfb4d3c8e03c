#pragma once

#include <span>

#include "base/placed_model.hpp"
#include "workers/line.hpp"
#include "workers/protocol.hpp"

namespace troupe {

/// A worker's side of its lines: it answers the server's calls, with a thread for each line, until
/// the server hangs up.
void serve_model(placed_model& model, const line_layout& layout, std::span<line> lines);

}  // namespace troupe
