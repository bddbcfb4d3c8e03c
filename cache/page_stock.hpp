#pragma once

#include <memory>

#include "cache/block_pool.hpp"
#include "cache/cache_settings.hpp"

namespace troupe {

/// Gives blocks their pages. Without a table each block is its own page, and there is nothing to
/// do.
class page_stock {
public:
  explicit page_stock(const cache_settings& settings)
      : table_(settings.page_table),
        groups_(settings.groups),
        pages_(settings.pages),
        pool_(table_ ? pages_ : 0) {}

  const layer_groups& groups() const { return groups_; }

  bool holds(int blocks, int parts) const {
    return !table_ || groups_.pages_for(blocks, parts) <= pages_;
  }
  bool has_free(int blocks, int parts) const {
    return !table_ || groups_.pages_for(blocks, parts) <= pool_.free_blocks();
  }
  bool is_all_free_but(int blocks, int parts) const {
    return !table_ || groups_.pages_for(blocks, parts) + pool_.free_blocks() == pages_;
  }

  /// How many whole blocks fit beside these.
  int whole_blocks_beside(int blocks, int parts) const;

  void give_full_pages(block_id block) { lease(block, 0, groups_.full); }
  void give_sliding_part(block_id block) { lease(block, groups_.full, groups_.sliding); }
  void free_full_pages(block_id block) { release(block, 0, groups_.full); }
  void free_sliding_part(block_id block) { release(block, groups_.full, groups_.sliding); }

private:
  void lease(block_id block, int first_group, int groups);
  void release(block_id block, int first_group, int groups);

  std::shared_ptr<page_table> table_;
  layer_groups groups_;
  int pages_;
  block_pool pool_;
};

}  // namespace troupe
