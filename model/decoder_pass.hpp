#pragma once

#include "base/draft_model.hpp"
#include "model/device_weights.hpp"
#include "model/step_tensors.hpp"

namespace troupe {

/// A `rope_spec` in the device's memory.
struct device_rope {
  rotation_params angles;
  norm_params scaling;  ///< Of a token's cosines and sines. Left out if it has no weight.
};

/// What a draft head reads of its target's first rank, which is on the same device.
struct target_link {
  std::vector<tensor_view> kept_states;
  // The rank's shares, which serve a head that has none of its own.
  const weight_matrix* embedding = nullptr;
  const weight_matrix* output = nullptr;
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
  // These two only for a draft head.
  target_link target;
  state_source states;  ///< As `features`. Without ranges, each row has the state of its number.

  const weight_matrix& embedding() const {
    return weights.token_embedding ? *weights.token_embedding : *target.embedding;
  }

  const weight_matrix& output() const {
    return spec.tied_output ? embedding()
                            : *(weights.output ? weights.output.get() : target.output);
  }

  /// One that replicas share computes rows whose adapters the rank does not know.
  bool adapts_feed_forward(int layer) const {
    return !spec.has_experts(layer) && share.in_team.size == share.in_replica.size;
  }
};

/// The forward pass of every family, on any backend and under any layout.
void run_decoder(const decoder_parts& parts, step_extent extent);

}  // namespace troupe
