#pragma once

#include "model/config.hpp"
#include "model/model_spec.hpp"

namespace troupe {

/// Reads config.json. Throws `error` for a family or a setting that the forward pass lacks.
/// `served_length` is --max-model-len; see `choose_rope_factors`.
model_spec read_model_spec(const config& model, std::optional<int> served_length = {});

/// For a model that is served as `type`, if its family asks for that.
void round_embedding_scale(model_spec& spec, number_type type);

}  // namespace troupe
