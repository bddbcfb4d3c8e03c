#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/ids.hpp"

namespace troupe {

/// Where the blocks of a model with sliding layers lie; see `layer_groups`. To a `kv_storage`,
/// pages are its blocks.
///
/// It is shared as the KV's bytes are, and needs no lock for the same reason. Only the cache
/// manager writes an entry, before it hands the block out, and others read only what is pinned
/// for them.
class page_table {
public:
  page_table(int groups, int blocks)
      : groups_(groups),
        // Left untouched, so that it takes memory only as the cache fills.
        pages_(std::make_unique_for_overwrite<block_id[]>(size_of(blocks))) {}

  /// In memory that another process may have too.
  page_table(int groups, std::shared_ptr<block_id[]> pages)
      : groups_(groups), pages_(std::move(pages)) {}

  int groups() const { return groups_; }

  /// By group.
  std::span<block_id> pages_of(block_id block) { return {&pages_[size_of(block)], size_of(1)}; }
  std::span<const block_id> pages_of(block_id block) const {
    return {&pages_[size_of(block)], size_of(1)};
  }

private:
  std::size_t size_of(int blocks) const { return static_cast<std::size_t>(blocks) * groups_; }

  int groups_;
  std::shared_ptr<block_id[]> pages_;
};

}  // namespace troupe
