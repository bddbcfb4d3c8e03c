#pragma once

#include <span>

#include "base/sampling.hpp"

namespace troupe::gpu {

/// Calls `action` with the outputs, in order. Those that check one draft come together, and any
/// other alone.
template <class Action>
void for_each_chain(std::span<const sample_request> outputs, const Action& action) {
  const auto leads_to = [](const sample_request& one, const sample_request& next) {
    return one.given_token == no_token && next.given_token == no_token && one.slot == next.slot &&
           one.row + 1 == next.row;
  };
  while (!outputs.empty()) {
    std::size_t count = 1;
    while (count < outputs.size() && leads_to(outputs[count - 1], outputs[count])) {
      ++count;
    }
    action(outputs.first(count));
    outputs = outputs.subspan(count);
  }
}

}  // namespace troupe::gpu
