#pragma once

// DeepSeek's attention, from its config and its tensors to the form of `latent_spec`.

#include "base/matrix_source.hpp"
#include "model/config.hpp"
#include "model/model_spec.hpp"

namespace troupe {

/// Llama with that attention.
model_spec with_latent_attention(const config& model, bool pairs_neighbours);

/// Puts the rows of `key_down` that rotate in the order in which backends pair them.
matrix_source in_rotating_order(matrix_source key_down, const model_spec& spec);

// A head's two matrices, from `key_up`. Neither is quantized, and their types are yet to be chosen.

/// Makes of a query one that meets the cached row as the original would meet the head's key.
matrix_source absorbed_keys(const stored_tensor& key_up, int head, const model_spec& spec);
/// Makes the head's result of its weighted sum of latent numbers.
matrix_source absorbed_values(const stored_tensor& key_up, int head, const model_spec& spec);

}  // namespace troupe
