#pragma once

#include <span>

#include "engine/sequence.hpp"
#include "engine/speculation/draft.hpp"

namespace troupe {

struct draft_pick {
  token_id token = no_token;
  float confidence = 0;
};

/// The token that the sequence's own sampler would choose after `draft`, with the same random
/// numbers, if the target scored tokens as a draft model has. Only the alternatives in `scores`
/// take part, so this works as well for a head with a vocabulary and positions of its own.
draft_pick pick_as_target_would(const sampled_token& scores, const sequence_spec& sequence,
                                std::span<const draft_token> draft);

}  // namespace troupe
