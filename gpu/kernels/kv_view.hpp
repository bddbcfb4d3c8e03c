#pragma once

#include <cstddef>
#include <cstdint>

#include "base/ids.hpp"
#include "base/kv_shape.hpp"

namespace troupe::gpu {

/// One layer of the KV cache: [block][head][keys, values][token][dimension], with the scales
/// where `block_access` has them. Latent KV has only the keys.
struct kv_view {
  void* data = nullptr;
  kv_shape shape;
  int group = 0;  ///< Which of a run's tables is this layer's.

  /// The numbers of a head's keys in a block. A byte of a scale counts as one.
  constexpr int keys_size() const {
    return shape.block_tokens * (shape.head_size + scale_bytes(shape.type));
  }

  /// How many numbers lie between a key and its value.
  constexpr int value_offset() const { return shape.latent_size > 0 ? 0 : keys_size(); }

  /// The index of the key's first number.
  constexpr std::size_t key_index(const block_id* blocks, int head, int position) const {
    const auto block = static_cast<std::size_t>(blocks[position / shape.block_tokens]);
    return (block * shape.heads + head) * (keys_size() + value_offset()) +
           position % shape.block_tokens * shape.head_size;
  }

  /// In a scaled type: the row of `position`, whose first number has the index `first`.
  constexpr std::uint8_t* codes(std::size_t first) const {
    return static_cast<std::uint8_t*>(data) + first;
  }
  constexpr float* scale(std::size_t first, int position) const {
    const int place = position % shape.block_tokens;
    void* scales = codes(first) + (shape.block_tokens - place) * shape.head_size;
    return static_cast<float*>(scales) + place;
  }
};

}  // namespace troupe::gpu
