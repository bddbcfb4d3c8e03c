#pragma once

#include <span>

#include "base/error.hpp"
#include "engine/request.hpp"
#include "engine/sequence.hpp"
#include "engine/served_model.hpp"

namespace troupe {

/// Has a request's choices compute the rows that it asks for, or throws `error`.
void plan_scores(const served_model& model, const generation_request& request,
                 std::span<sequence_spec> choices);

/// For a reply that is not streamed, and passes `max_readout_numbers`.
error whole_reply_too_large(const row_readouts& readouts, std::int64_t numbers);

}  // namespace troupe
