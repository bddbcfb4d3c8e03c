#pragma once

#include "model/device_weights.hpp"
#include "model/step_tensors.hpp"

namespace troupe {

/// A `rope_spec` in the device's memory.
struct device_rope {
  rotation_params angles;
  norm_params scaling;  ///< Of a token's cosines and sines. Left out if it has no weight.
};

/// All that a rank's steps work with.
struct decoder_parts {
  backend& device;
  model_spec spec;
  rank_share share;
  step_limits limits;
  device_weights weights;
  step_tensors room;
  std::vector<device_rope> ropes;
  std::unique_ptr<kv_storage> kv;
  std::vector<int> kv_layers;              ///< By layer.
  std::span<const feature_rows> features;  ///< Of the step that is being submitted.

  /// One that replicas share computes rows whose adapters the rank does not know.
  bool adapts_feed_forward(int layer) const {
    return !spec.has_experts(layer) && share.in_team.size == share.in_replica.size;
  }
};

/// The forward pass of every family, on any backend and under any layout.
void run_decoder(const decoder_parts& parts, step_extent extent);

}  // namespace troupe
