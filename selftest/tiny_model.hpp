#pragma once

#include "selftest/model_shape.hpp"
#include "selftest/rig.hpp"

namespace troupe::selftest {

constexpr model_shape tiny{.hidden_size = 32,
                           .feed_forward_size = 24,
                           .kv_heads = 1,
                           .group = 2,
                           .head_size = 16,
                           .vocabulary = 45};

/// One layer, in which every operation has a part in the logits.
class tiny_model {
public:
  tiny_model(rig& device, const step_limits& limits, int blocks);

  void forward(step_extent extent);

private:
  void run_layer(step_extent extent);

  rig& device_;
  number_type type_;
  std::unique_ptr<kv_storage> cache_;
  std::unique_ptr<weight_matrix> embedding_;
  std::vector<std::unique_ptr<weight_matrix>> matrices_;
  norm_params norm_;
  const float* frequencies_;
  tensor_view residual_, rotations_, normed_, qkv_, attended_, update_, inner_, selected_, logits_;
};

}  // namespace troupe::selftest
