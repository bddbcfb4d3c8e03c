#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "cache/window_ring.hpp"
#include "engine/sequence.hpp"
#include "engine/speculation/draft.hpp"
#include "engine/stream_event.hpp"

namespace troupe {

/// A worker's place for one sequence. Each new tenant has a higher generation, so a message about
/// an earlier one cannot be mistaken for it.
struct slot_ref {
  int index = 0;
  std::uint64_t generation = 0;
};

struct slot_start {
  slot_ref slot;
  sequence_spec sequence;
  int earlier_steps = 0;
  std::vector<block_copy> copies;
  window_ring ring;
};

/// A prompt, a chunk of one, a decoded token and a recomputation are all this. The worker knows
/// the tokens, so an entry can be planned before the step that chooses its token is done.
struct plan_entry {
  slot_ref slot;
  int first_position = 0;
  int token_count = 0;
  /// So many of its last rows need logits. One at the sequence's end chooses a token, and any other
  /// scores the token after it.
  int logit_rows = 0;
  std::vector<block_id> new_blocks;  ///< To append to the slot's block table.
  /// Guesses at the tokens after the sequence's end. They are the last of `token_count`, and each
  /// of their rows chooses a token too, which counts as far as they turn out right.
  std::vector<token_id> draft;
  bool is_predicted = false;  ///< As in `draft_offer`.
};

/// A worker runs plans in the order in which they were made.
struct step_plan {
  std::vector<slot_start> starts;
  std::vector<plan_entry> entries;
  draft_terms terms;  ///< For the drafts that are made after it.
};

enum class guide_fault { none, allows_no_token, too_slow };

/// Goes from the worker straight to the stream.
struct token_report {
  sequence_id sequence;
  sampled_token token;
  finish_reason finish = finish_reason::none;
  int steps = 0;  ///< That have held the sequence so far.
  guide_fault fault = guide_fault::none;
  std::vector<sampled_token> scores;  ///< The prompt's next rows, in a report without a token.
  draft_verdict draft;
};

struct step_token {
  sequence_id sequence;
  token_id token = 0;
  bool is_last = false;
  bool is_accepted_guess = false;  ///< Its row is computed, and another token follows it.
};

struct step_result {
  std::vector<step_token> tokens;
  int computed_tokens = 0;          ///< Fewer than were planned if sequences ended in the meantime.
  duration elapsed{};               ///< Without the wait behind another step.
  std::string failure;              ///< The cause, if the step has failed. It then has no tokens.
  std::vector<sequence_id> failed;  ///< The sequences that have ended of that.
  bool was_padded = false;          ///< To the larger step of another replica, which it waited for.
  std::vector<draft_offer> offers;
  std::vector<sequence_id> spoiled;  ///< By their drafts. Their rows have to be computed again.
  bool has_failed_to_draft = false;  ///< The device has, after the step itself went well.
};

}  // namespace troupe
