#pragma once

#include <cstddef>

#include "base/ids.hpp"
#include "base/kv_shape.hpp"

namespace troupe {

constexpr int page_tokens = kv_granularity;

/// The pages of one head of one layer of one sequence.
///
/// A page holds 16 positions: the keys as [dimension][position], so that one vector gives a query
/// several scores, and then the values as [position][dimension]. In a scaled type, each of the two
/// ends with its 16 scales. Latent KV has only the keys.
struct kv_pages {
  std::byte* origin = nullptr;  ///< Of the head's first page in block 0.
  const block_id* blocks = nullptr;
  std::size_t block_bytes = 0;
  std::size_t page_bytes = 0;
  int pages_per_block = 0;
  std::size_t keys_bytes = 0;  ///< Of a page.

  std::byte* keys(int page) const {
    return origin + blocks[page / pages_per_block] * block_bytes +
           page % pages_per_block * page_bytes;
  }

  std::byte* values(int page) const { return keys(page) + keys_bytes; }

  std::byte* key_scale(int position) const {
    return values(position / page_tokens) - sizeof(float) * (page_tokens - position % page_tokens);
  }

  std::byte* value_scale(int position) const { return key_scale(position) + keys_bytes; }
};

}  // namespace troupe
