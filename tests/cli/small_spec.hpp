#pragma once

#include "model/model_spec.hpp"

namespace troupe::test {

/// A token's KV takes 4 KiB in 16 bits.
inline model_spec small_spec() {
  return {.layers = 8,
          .hidden_size = 128,
          .heads = 2,
          .kv_heads = 2,
          .head_size = 64,
          .max_positions = 4096};
}

}  // namespace troupe::test
