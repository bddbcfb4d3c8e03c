#include "cache/page_stock.hpp"

#include <climits>

namespace troupe {

int page_stock::whole_blocks_beside(int blocks, int parts) const {
  return table_ ? static_cast<int>((pages_ - groups_.pages_for(blocks, parts)) / groups_.count())
                : INT_MAX;
}

void page_stock::lease(block_id block, int first_group, int groups) {
  if (table_) {
    for (block_id& page : table_->pages_of(block).subspan(first_group, groups)) {
      page = pool_.lease();
    }
  }
}

void page_stock::release(block_id block, int first_group, int groups) {
  if (table_) {
    for (const block_id page : table_->pages_of(block).subspan(first_group, groups)) {
      pool_.release(page);
    }
  }
}

}  // namespace troupe
