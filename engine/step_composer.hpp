#pragma once

#include <span>
#include <vector>

#include "engine/scheduled_sequence.hpp"
#include "engine/step_pacer.hpp"

namespace troupe {

struct step_share {
  scheduled_sequence* sequence = nullptr;
  int token_count = 0;
  int most_tokens = 0;
  int draft_tokens = 0;  ///< Beside `token_count`.
};

struct step_composition {
  std::vector<step_share> shares;
  int tokens = 0;
  double decode_work = 0;
  double prompt_work = 0;
};

/// Divides a step among `ready`, which is ordered from the oldest and has at most `max_tokens`
/// members. Every decoding sequence gets its token, and prompts share what the pacer allows: by
/// priority, and within one in equal parts for its tenants. If more than `max_step_readouts` have
/// readouts, those take turns. Inputs that have to be whole runs get all their tokens, or none.
step_composition compose_step(std::span<scheduled_sequence* const> ready, int max_tokens,
                              const work_model& costs, const step_pacer& pacer);

}  // namespace troupe
