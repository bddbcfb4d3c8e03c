#pragma once

#include <optional>
#include <vector>

#include "base/matrix_source.hpp"
#include "model/model_spec.hpp"
#include "model/tensor_store.hpp"

namespace troupe {

/// A decoder's weights, as the checkpoint or as a backend holds each kind of them.
template <class Matrix, class Stack, class Norm, class Vector>
struct weight_set {
  /// See `latent_spec`. The stacks have a matrix for each head.
  struct latent_parts {
    Matrix query_down;
    Norm query_norm;
    Matrix key_down;
    Norm key_norm;
    Stack absorbed_keys;
    Stack absorbed_values;
  };

  struct layer {
    Norm attention_norm;
    Matrix qkv;
    Norm query_norm;
    Norm key_norm;
    Matrix attention_output;
    Norm attention_output_norm;
    Norm feed_forward_norm;
    Matrix up;  ///< Beside experts, these two are the shared one.
    Matrix down;
    Norm down_norm;
    Matrix router;
    Vector choice_bias;
    Stack experts_up;
    Stack experts_down;
    Vector sinks;
    latent_parts latent;
  };

  Matrix token_embedding;
  Matrix position_embedding;
  std::vector<layer> layers;
  Norm final_norm;
  Matrix output;  ///< Absent if it is tied to `token_embedding`.
  Matrix token_type_embedding;
  std::vector<Matrix> head;  ///< For pooled rows. Each rank has all of it.
};

struct norm_source {
  std::vector<float> weight;
  std::vector<float> bias;
};

/// A part that the model lacks is empty. A matrix has a part for each of its projections.
struct weight_sources
    : weight_set<matrix_source, std::vector<matrix_source>, norm_source, std::vector<float>> {
  /// Of the matrices, once they are loaded.
  std::size_t size_bytes() const;

  number_type type() const { return layers.front().qkv.type; }
};

/// Throws `error` unless the tensor is there, with that shape.
stored_tensor shaped_tensor(const tensor_store& files, const std::string& name,
                            const std::vector<std::int64_t>& shape);

/// Finds every tensor that `spec` names and checks its shape, before any large one is read.
/// Matrices are to be held as `type`, or else as they are stored.
weight_sources find_weights(const tensor_store& files, const model_spec& spec,
                            std::optional<number_type> type);

}  // namespace troupe
