#pragma once

#include <optional>
#include <vector>

#include "model/vision/vision_spec.hpp"
#include "model/weight_sources.hpp"

namespace troupe {

/// Towers have heads of 72 and other sizes that the kernels do not take, or take slowly. Zeros
/// fill up their heads, their feed-forwards and their patches to such a size.
constexpr int padded(int size) {
  return (size + 15) / 16 * 16;
}

struct vision_sources {
  matrix_source patches;
  weight_sources tower;
  std::vector<matrix_source> connector;

  std::size_t size_bytes() const;
};

/// As `find_weights`, and padded.
vision_sources find_vision_weights(const tensor_store& files, const vision_spec& spec,
                                   std::optional<number_type> type);

}  // namespace troupe
