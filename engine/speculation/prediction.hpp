#pragma once

#include <span>
#include <string_view>

#include "engine/sequence.hpp"
#include "engine/served_model.hpp"

namespace troupe {

/// Gives the sequences the tokens of a request's prediction. What an answer could hardly reach is
/// left out, so a prediction of any size takes bounded time and memory.
void add_prediction(const served_model& model, std::string_view text,
                    std::span<sequence_spec> sequences);

}  // namespace troupe
