#pragma once

// The published heads, as specs. Each function throws `error` for one that does not fit `target`.

#include <filesystem>
#include <vector>

#include "base/ids.hpp"
#include "model/config.hpp"
#include "model/model_spec.hpp"
#include "model/tensor_store.hpp"

namespace troupe {

bool is_eagle3_head(const config& model);
bool has_prediction_layer(const config& model);

/// DeepSeek-V3's first layer of multi-token prediction, from a whole model or from a copy of that
/// layer alone. Its embedding and output matrix are the target's, of which checkpoints hold copies.
model_spec read_prediction_layer(const config& model, const tensor_store& tensors,
                                 const model_spec& target);

/// In the layout of its authors, or in that of the speculators library.
model_spec read_eagle3_head(const config& model, const tensor_store& tensors,
                            const model_spec& target);

/// The target's token for each row of a head's logits. Empty if they are the same.
std::vector<token_id> read_target_tokens(const std::filesystem::path& folder,
                                         const model_spec& head);

}  // namespace troupe
