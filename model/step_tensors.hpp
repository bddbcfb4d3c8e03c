#pragma once

#include <functional>
#include <vector>

#include "base/backend.hpp"
#include "model/rank_share.hpp"

namespace troupe {

/// A rank's.
struct decoder_shape {
  step_limits limits;
  int logit_rows = 0;                         ///< Logits are made so many rows at a time.
  number_type input_type = number_type::f32;  ///< Of the tensors that go into products.
};

struct rotation_tensors {
  tensor_view usual;
  tensor_view rebased;
};

/// Only for latent attention, in the order of their use.
struct latent_tensors {
  tensor_view keys;
  tensor_view narrow_queries;
  tensor_view normed_queries;
  tensor_view queries;  ///< Before they absorb the keys' matrices.
  tensor_view sums;     ///< Of each head's weighted latent numbers.
};

/// Only for a draft head, in the order of their use. Each is as wide as its widest joined row, and
/// is used in other shapes too.
struct joining_tensors {
  tensor_view parts;
  tensor_view joined;
  tensor_view input;  ///< `joined` itself, unless products take 16 bits.
};

/// Room for the largest step, of which a step uses the first rows.
struct step_tensors {
  using allocator = std::function<tensor_view(int rows, int columns, number_type type)>;

  static step_tensors make(const model_spec& spec, const rank_share& share,
                           const decoder_shape& shape, const allocator& allocate);

  /// The memory that they take, with a communicator's room for the terms of a sum.
  static std::size_t size_bytes(const model_spec& spec, const rank_share& share,
                                const decoder_shape& shape);

  // With a row for each of the step's, and enough more that the replica's ranks can divide them.
  tensor_view residual;
  std::vector<rotation_tensors> rotations;  ///< For each of the model's ropes.
  tensor_view rebased_queries;
  tensor_view qkv;
  tensor_view attended;
  latent_tensors latent;
  tensor_view scores;
  std::vector<tensor_view> kept_states;  ///< For each of the model's taps.
  joining_tensors joining;

  // With as many for each replica of the team; see `micro_batch`.
  tensor_view normed;
  tensor_view inner;
  tensor_view routes;
  tensor_view update;  ///< What the next norm is to add to the residual.

  tensor_view expert_inner;
  tensor_view expert_results;

  // With a row for each output that may choose, if the rank is alone.
  tensor_view output_residual;
  tensor_view output_inputs;

  // For `logit_rows` outputs at a time.
  tensor_view hidden_states;
  tensor_view logit_parts;
  tensor_view logits;
  std::vector<tensor_view> head;  ///< In place of those two, for each of a pooling head's layers.
};

}  // namespace troupe
