#pragma once

#include "engine/request.hpp"
#include "engine/sequence.hpp"
#include "engine/served_model.hpp"

namespace troupe {

/// If the request asks for a beam search, makes a prompt's sequence the pattern of its beams, or
/// throws `error` for what a search cannot honour.
void prepare_beams(const served_model& model, const generation_request& request,
                   sequence_spec& sequence);

}  // namespace troupe
