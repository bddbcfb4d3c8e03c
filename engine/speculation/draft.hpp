#pragma once

// What the worker, which makes drafts, and the scheduler, which pays for them, tell each other.

#include <vector>

#include "base/ids.hpp"

namespace troupe {

struct draft_token {
  token_id token = 0;
  float chance = 0;  ///< That it is right, and all before it are too.
};

/// Guesses at how a sequence goes on. The scheduler plans as many of them as are worth a row.
struct draft_offer {
  sequence_id sequence;
  int length = 0;  ///< Of the sequence that it follows.
  std::vector<draft_token> tokens;
  bool is_predicted = false;  ///< Whether they come from the request's prediction.
};

/// What the step after a plan's is likely to be without drafts.
struct draft_terms {
  float least_chance = 1;  ///< A draft's token with no better one is not worth its row.
  int tokens = 0;
  double seconds = 0;
  double row_seconds = 0;  ///< What one more row would add.
};

/// How a chosen token relates to the draft that its step has checked.
struct draft_verdict {
  int checked_tokens = 0;  ///< The whole draft's, with the step's first token.
  bool is_accepted = false;
  bool is_predicted = false;
};

}  // namespace troupe
