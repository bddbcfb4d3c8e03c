#pragma once

#include <memory>
#include <span>

#include "base/page_table.hpp"
#include "cache/block_pool.hpp"

namespace troupe {

/// Gives blocks their pages. Without a table each block is its own page, and there is nothing to do.
class page_stock {
public:
  page_stock() = default;
  page_stock(std::shared_ptr<page_table> table, int pages)
      : table_(std::move(table)), groups_(table_->groups()), pages_(pages), pool_(pages) {}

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
  int pages_ = 0;
  block_pool pool_{0};
};

}  // namespace troupe
