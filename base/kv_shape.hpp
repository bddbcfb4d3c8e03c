#pragma once

#include <cstddef>

#include "base/number_type.hpp"

namespace troupe {

/// Block sizes and head sizes are multiples of this.
constexpr int kv_granularity = 16;
constexpr int max_head_size = 576;

/// A row, which is one head's key or value for one token, has an f32 scale if its type is scaled.
constexpr int scale_bytes(number_type type) {
  return is_scaled(type) ? 4 : 0;
}

struct kv_shape {
  int layers = 0;
  int heads = 0;
  int head_size = 0;
  int block_tokens = 0;
  number_type type = number_type::f32;
  /// Unless it is 0, only keys are kept, and so many of a key's first numbers are also its value.
  int latent_size = 0;

  constexpr int value_size() const { return latent_size > 0 ? latent_size : head_size; }
  int rows_per_token() const { return latent_size > 0 ? 1 : 2; }  ///< For each head.
  std::size_t row_bytes() const { return size_of(type) * head_size + scale_bytes(type); }
  std::size_t block_bytes() const {
    return rows_per_token() * row_bytes() * layers * heads * block_tokens;
  }
};

}  // namespace troupe
