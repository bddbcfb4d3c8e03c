#pragma once

#include <span>

#include "base/step_extent.hpp"
#include "engine/speculation/guess_record.hpp"
#include "engine/step_plan.hpp"

namespace troupe {

/// A sequence of the step that has just been collected, with the tokens that it has got from it.
struct draft_job {
  slot_ref slot;
  const sequence_spec* sequence = nullptr;
  std::span<const block_id> blocks;
  row_range rows;          ///< Those of the step whose next token is known.
  int first_position = 0;  ///< Of those.
  int most_tokens = 0;     ///< 0 if it wants no draft.
  guess_record* record = nullptr;

  int length() const { return static_cast<int>(sequence->tokens.size()); }
};

struct draft_round {
  draft_terms terms;
  std::span<const block_copy> copies;  ///< That the step has made.
  bool is_device_idle = true;          ///< Not if a later step is open.
};

/// A source of drafts. Nothing that it does can change an answer, so it may go by the clock.
class proposer {
public:
  virtual ~proposer() = default;

  /// Comes after every step, and adds any guesses to each job's record.
  virtual void propose(std::span<const draft_job> jobs, const draft_round& round) = 0;
};

}  // namespace troupe
