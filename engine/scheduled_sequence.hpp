#pragma once

#include <climits>
#include <cstdint>
#include <optional>
#include <vector>

#include "cache/cache_order.hpp"
#include "engine/step_plan.hpp"

namespace troupe {

/// What a sequence holds while it runs, and loses when it is preempted.
struct residence {
  slot_ref slot;
  std::vector<block_id> blocks;
  window_ring ring;
  bool is_filled = false;            ///< Whether what the cache has of it has arrived.
  std::vector<block_copy> copies;    ///< For its first step; kept until that is sealed.
  int announced_blocks = 0;          ///< How many of its blocks the worker knows.
  int told_tokens = 0;               ///< How many of its tokens the cache manager knows.
  int writable_positions = INT_MAX;  ///< See `claim_reach`.
  int sealed_positions = 0;
  int computed_positions = 0;  ///< By steps that are done.
  int planned_positions = 0;
  std::uint64_t last_step = 0;  ///< The last that names the sequence; steps count from 1.
  draft_offer offer;            ///< The worker's latest.
};

/// What speaks against a sequence that was in a step when the worker was lost.
struct suspicion {
  // These two are cleared once it has computed past `position`.
  int faults = 0;
  int doubts = 0;  ///< A kill may yet be for the memory that it takes.
  int position = 0;
  int lone_faults = 0;  ///< With nothing else in the step.

  bool runs_alone() const { return faults >= 1 || doubts >= 3; }
  bool is_proven() const { return faults >= 2 || doubts >= 6 || lone_faults >= 2; }
};

/// The scheduler's record of a sequence. It counts the steps in flight as done.
struct scheduled_sequence {
  sequence_spec spec;
  int allowed_length = 0;
  int tokens_in_flight = 0;
  int steps = 0;
  /// The steps in a row whose readouts it has missed; negative for those in a row that it has had.
  int missed_steps = 0;
  int furthest_position = 0;  ///< That it had computed when it was preempted.
  std::optional<claim_deferral> deferral;
  residence place;
  suspicion blame;

  int length() const { return static_cast<int>(spec.tokens.size()) + tokens_in_flight; }
  int unplanned_tokens() const { return length() - place.planned_positions; }
  bool wants_more() const { return length() < spec.max_length || spec.beams > 0; }
  int allowed_rows() const { return allowed_length - length() + spec.withheld_rows(); }
  bool waits_for_reader() const { return wants_more() && allowed_rows() <= 0; }
  bool is_ready() const { return wants_more() && !waits_for_reader(); }

  /// How many of its next rows need no logits. The rest do.
  int silent_rows() const { return unplanned_tokens() - 1 - spec.unscored_rows; }
  int logit_rows_in(int token_count) const { return std::max(0, token_count - silent_rows()); }

  /// A run in a window stays within the slack, and on one side of the wrap.
  int room_in_window() const {
    const token_window& window = spec.window;
    const int next = place.planned_positions;
    return std::min(window.slack(),
                    window.has_wrapped_at(next) ? window.slack() : window.size - next);
  }

  int longest_run() const {
    return spec.window.is_set() ? std::min(unplanned_tokens(), room_in_window())
                                : unplanned_tokens();
  }

  /// How many tokens the next one attends to.
  int depth() const {
    return spec.window.is_set() ? std::min(place.planned_positions, spec.window.size)
                                : place.planned_positions;
  }
};

}  // namespace troupe
