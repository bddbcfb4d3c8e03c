#pragma once

#include <optional>
#include <vector>

#include "base/matrix_source.hpp"
#include "model/model_spec.hpp"
#include "model/quantized/load_quantization.hpp"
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

  /// See `draft_head_spec`.
  struct joining_parts {
    Norm embedding_norm;
    Norm state_norm;
    Matrix mixer;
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
  joining_parts joining;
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

  /// What `quantize_share` does to each rank's matrices.
  std::optional<load_quantization> to_quantize;
};

/// Throws `error` unless the tensor is there, with that shape.
stored_tensor shaped_tensor(const tensor_store& files, const std::string& name,
                            const std::vector<std::int64_t>& shape);

enum class matrix_role {
  ordinary,
  logits,
  sensitive,  ///< Small, and not worth any error: it is never quantized while loading.
};

struct matrix_place {
  matrix_role role = matrix_role::ordinary;
  std::optional<int> layer;
};

/// Calls `visit(matrix, its matrix_place)` for every matrix that a `weight_sources` has.
template <class Sources, class Visit>
void for_each_matrix(Sources& sources, const Visit& visit) {
  std::optional<int> layer;
  const auto offer = [&](auto& matrix, matrix_role role = matrix_role::ordinary) {
    if (!matrix.parts.empty()) {
      visit(matrix, matrix_place{role, layer});
    }
  };
  const bool is_tied = sources.output.parts.empty();
  offer(sources.token_embedding, is_tied ? matrix_role::logits : matrix_role::ordinary);
  offer(sources.position_embedding, matrix_role::sensitive);
  offer(sources.token_type_embedding, matrix_role::sensitive);
  offer(sources.output, matrix_role::logits);
  offer(sources.joining.mixer);
  for (auto& matrix : sources.head) {
    offer(matrix, matrix_role::sensitive);
  }
  for (layer = 0; *layer < std::ssize(sources.layers); ++*layer) {
    auto& each = sources.layers[*layer];
    for (auto* matrix : {&each.qkv, &each.attention_output, &each.up, &each.down,
                         &each.latent.query_down, &each.latent.key_down}) {
      offer(*matrix);
    }
    offer(each.router, matrix_role::sensitive);
    for (std::size_t expert = 0; expert < each.experts_up.size(); ++expert) {
      offer(each.experts_up[expert]);
      offer(each.experts_down[expert]);
    }
    for (auto* stack : {&each.latent.absorbed_keys, &each.latent.absorbed_values}) {
      for (auto& matrix : *stack) {
        offer(matrix, matrix_role::sensitive);
      }
    }
  }
}

/// Finds every tensor that `spec` names and checks its shape, before any large one is read.
/// Matrices are to be held as `type`, or else as they are stored.
weight_sources find_weights(const tensor_store& files, const model_spec& spec,
                            std::optional<number_type> type);

}  // namespace troupe
