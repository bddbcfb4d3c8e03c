#pragma once

#include "base/image_rows.hpp"
#include "base/sampling.hpp"
#include "base/tensor_view.hpp"

namespace troupe {

enum class batch_column { tokens, positions, token_types };

struct embed_params {
  batch_column index = batch_column::tokens;
  bool adds_to_output = false;
  int first_entry = 0;  ///< Of a table that is a rank's share. An entry outside it gives zeros.
  float scale = 1;      ///< Only without `adds_to_output`.
};

struct rotation_params {
  const float* frequencies = nullptr;  ///< In the device's memory, for each pair of a head.
  rope_axes axes;
};

enum class readout_kind { logits, hidden_state };

constexpr bool asks_for(const sample_request& request, readout_kind kind) {
  const row_readouts& wanted = request.params->readouts;
  return kind == readout_kind::logits ? wanted.logits : wanted.hidden_state;
}

inline std::vector<float>& readout_of(sampled_token& choice, readout_kind kind) {
  return kind == readout_kind::logits ? choice.logits : choice.hidden_state;
}

struct readout_params {
  readout_kind kind = readout_kind::logits;
  int first_output = 0;
  float scale = 1;
};

enum class norm_kind { rms, layer };

/// The pointers are in the device's memory.
struct norm_params {
  norm_kind kind = norm_kind::rms;
  float epsilon = 0;
  const float* weight = nullptr;  ///< If it is null, rows stay as they are.
  const float* bias = nullptr;    ///< May be null.
};

enum class activation {
  none,
  silu,
  gelu_tanh,
  gelu,  ///< The exact one, with erf.
  tanh,
  /// Only gated, as in gpt-oss: with g = min(gate, 7), g * sigmoid(1.702 g) * (clamp(value, 7) +
  /// 1).
  clamped_swiglu,
};

constexpr float swiglu_limit = 7;
constexpr float swiglu_slope = 1.702F;

/// What stands for the rows of a run. Sums go in the order of the rows.
enum class pooling_kind { first, last, mean, max };

/// What happens to each query and key head before attention, in this order.
struct head_params {
  norm_params query_norm;  ///< Left out if it has no weight.
  norm_params key_norm;
  tensor_view rotations;  ///< From `backend::rotations`; left out if it has no data.
  /// Only for the rows of a window that has wrapped: with these rotations, a second copy of each
  /// query goes to `rebased_queries`.
  tensor_view rebased_rotations;
  tensor_view rebased_queries;
  int micro_batch = 0;
  /// Only with latent KV, where `qkv` has queries alone: by row of the step, the latent numbers,
  /// which `key_norm` is for, and then those that rotate. Only that last part of a query rotates.
  tensor_view latent_keys;
  /// Each norm takes all heads of its kind as one row, and has weights for them all.
  bool norms_span_heads = false;
};

struct attention_params {
  float scale = 1;
  int window = 0;               ///< How many positions a token sees, its own included; 0 is all.
  tensor_view rebased_queries;  ///< As `store_heads` left them.
  int micro_batch = 0;
  float soft_cap = 0;  ///< Unless it is 0, a scaled score s becomes soft_cap * tanh(s / soft_cap).
  /// Null, or in the device's memory a score for each query head, which joins its softmax and has
  /// no value.
  const float* sinks = nullptr;
};

}  // namespace troupe
