#pragma once

#include <cstdint>
#include <string>

#include "engine/speculation/settings.hpp"

namespace troupe::test {

/// Bugs that the simulation must be able to find.
enum class planted_bug {
  none,
  block_leased_twice,
  block_never_returned,
  credit_lost,
  credit_ignored,
  prompt_length_lost,
  failure_untold,
  copy_forgotten,
  guide_lost,
  salt_ignored,
  block_saved_late,
  miss_taken_for_hit,
  block_sent_after_report,
  room_untold,
  commit_untold,
  revision_ignored,
  window_moved,
  scored_row_skipped,
  part_left_early,
  part_left_late,
  rejected_guess_kept,
  loss_untold,
  lost_block_read,
};

/// What the simulated model is for.
enum class model_use {
  generating,
  generating_with_sliding_layers,
  last_token_pooling,
  whole_inputs
};

/// A worker that is replaced is killed now and then, and some requests make it crash.
enum class worker_fate { kept, replaced };

struct simulation_report {
  std::string violation;  ///< Empty if every invariant held.
  int finished_streams = 0;
  int preemptions = 0;
  int cached_tokens = 0;
  int loaded_tokens = 0;
  int split_tokens = 0;
  int lent_blocks = 0;
  int commits = 0;
  int wrapped_commits = 0;  ///< Appends to a window that had dropped tokens.
  int copies = 0;
  int deferrals = 0;
  int bequests = 0;
  int beam_answers = 0;
  int scored_rows = 0;
  int resumed_scorings = 0;  ///< Claims of a prompt that was preempted while it was scored.
  int pending_tokens = 0;    ///< That the model resolved.
  int masked_tokens = 0;     ///< That it would have chosen.
  int reaches = 0;           ///< Grants of further sliding parts.
  int bare_hits = 0;         ///< Claims that found more than a window.
  int later_rounds = 0;      ///< Of a load that its parts could not take at once.
  int draft_tokens = 0;
  int accepted_tokens = 0;  ///< Without those of predictions.
  int predicted_tokens = 0;
  int failed_streams = 0;  ///< By a fault of the device.
  int lost_workers = 0;
  int refilled_contexts = 0;
};

/// Runs the real cores against a hashing model, on one thread and a fake clock. The seed decides
/// the limits, arrivals, their priorities, tenants, choices and beams, what they share and score,
/// cancellations, deadlines, stalled readers, what becomes of contexts, the order of deliveries,
/// when steps are done, what the tiers lose, how the prefill server fares, and whether the device
/// fails. With `drafts`, a third of the requests have a prediction that is mostly right.
simulation_report simulate(std::uint64_t seed, planted_bug bug = planted_bug::none,
                           model_use use = model_use::generating,
                           draft_method drafts = draft_method::none,
                           worker_fate fate = worker_fate::kept);

}  // namespace troupe::test
