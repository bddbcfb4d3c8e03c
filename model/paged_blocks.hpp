#pragma once

#include <memory>
#include <vector>

#include "base/block_access.hpp"
#include "base/page_table.hpp"

namespace troupe {

/// Whole blocks from their pages, with the layers in the model's order. So what leaves a server has
/// the same layout however its layers are grouped. `kv_layers` comes from `kv_layers_of`.
std::unique_ptr<block_access> join_pages(block_access& pages, const page_table& table,
                                         std::vector<int> kv_layers);

}  // namespace troupe
