#pragma once

#include <vector>

#include "engine/request.hpp"
#include "engine/sequence.hpp"
#include "engine/served_model.hpp"

namespace troupe {

// Each throws an `error` that says what the model is for, if it is not for that.
void check_generates(const served_model& model);
void check_embeds(const served_model& model);
void check_scores_pairs(const served_model& model);

/// Makes a sequence of each input of a request that has `pooling`, or throws `error`.
std::vector<sequence_spec> build_pooled_sequences(const served_model& model,
                                                  const generation_request& request,
                                                  stream_id stream);

}  // namespace troupe
