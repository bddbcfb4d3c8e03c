#pragma once

#include "base/sampling.hpp"
#include "base/tensor_view.hpp"

namespace troupe {

enum class batch_column { tokens, positions };

struct embed_params {
  batch_column index = batch_column::tokens;
  bool adds_to_output = false;
  int first_entry = 0;  ///< Of a table that is a rank's share. An entry outside it gives zeros.
  float scale = 1;      ///< Only without `adds_to_output`.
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
  const float* weight = nullptr;
  const float* bias = nullptr;  ///< May be null.
};

enum class activation { none, silu, gelu_tanh };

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
};

struct attention_params {
  float scale = 1;
  int window = 0;               ///< How many positions a token sees, its own included; 0 is all.
  tensor_view rebased_queries;  ///< As `store_heads` left them.
  int micro_batch = 0;
};

}  // namespace troupe
