#pragma once

#include <memory>

#include "base/descriptor.hpp"
#include "base/page_table.hpp"

namespace troupe {

// Both throw `error`.

/// Memory of no size yet, which a server and its workers can all map.
descriptor make_shared_memory();
std::shared_ptr<page_table> map_page_table(int memory, int groups, int blocks);

}  // namespace troupe
