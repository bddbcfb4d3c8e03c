#pragma once

#include <vector>

#include "base/kv_shape.hpp"
#include "base/layer_groups.hpp"
#include "model/model_spec.hpp"

namespace troupe {

/// The fewest groups that hold the layers with no place to spare. A window counts only if a
/// sequence of `length` can leave a block behind it.
layer_groups group_layers(const model_spec& spec, int length, int block_tokens);

/// For each layer, its number among those of all groups' pages, as `backend::attend` takes it.
std::vector<int> kv_layers_of(const model_spec& spec, const layer_groups& groups);

inline kv_shape page_shape(kv_shape block, const layer_groups& groups) {
  block.layers /= groups.count();
  return block;
}

}  // namespace troupe
