// The scheduler's part in outliving a worker. All KV is lost with it, so every sequence is paused,
// and later computes its tokens again as any paused one does.

#include <utility>

#include "engine/scheduler.hpp"

namespace troupe {

void scheduler::lose_worker(worker_loss loss, bool is_bystander) {
  outage& now = outage_ ? *outage_ : outage_.emplace(outage{});
  now.loss = std::move(loss);
  now.is_bystander = is_bystander;
}

/// The worker leaves the sequences of a failed step out of the next, which may then seem to work.
bool scheduler::is_lost(const step_result& result) const {
  return limits_.outlives_workers &&
         (!result.failure.empty() || (outage_ && outage_->has_failed_step));
}

void scheduler::note_interruption(const step_in_flight& step) {
  outage& now = outage_ ? *outage_ : outage_.emplace(outage{});
  now.has_failed_step = true;
  for (const planned_run& run : step.runs) {
    now.interrupted.insert(run.sequence);
  }
}

void scheduler::take_back_step() {
  note_interruption(in_flight_.front());
  for (const planned_run& run : in_flight_.front().runs) {
    if (scheduled_sequence* found = running_.find(run.sequence)) {
      found->tokens_in_flight -= run.chosen_tokens;
      found->spec.unscored_rows += run.scored_rows;
    }
  }
  in_flight_.pop_front();
  ++done_steps_;
}

void scheduler::wait_for_worker() {
  if (outage_->loss && in_flight_.empty()) {
    const outage now = std::exchange(*outage_, {});
    while (running_.size() > 0) {
      scheduled_sequence& sequence = **running_.begin();
      if (!now.is_bystander && now.interrupted.contains(sequence.spec.id)) {
        blame(sequence, now);
      }
      preempt(sequence);
    }
    for (const claim_failure& culprit : effects_.culprits) {
      withdraw(culprit.sequence);
    }
    cache_.lose_kv();
    questions_since_step_ = 0;
    effects_.has_let_go = true;
  }
  cache_.release_leavers(done_steps_);
}

/// A suspect has to get one token further than the lost step would have, since what it computes
/// again goes through a prompt's kernels.
void scheduler::blame(scheduled_sequence& sequence, const outage& now) {
  suspicion& held = sequence.blame;
  const bool is_fault = !now.loss->is_doubtful;
  ++(is_fault ? held.faults : held.doubts);
  held.position = std::max(held.position, sequence.place.planned_positions);
  held.lone_faults += is_fault && now.interrupted.size() == 1 ? 1 : 0;
  if (held.is_proven()) {
    effects_.culprits.push_back(
        {sequence.spec.id,
         {error_kind::internal,
          "this request keeps bringing the worker down, so it is given up: " + now.loss->cause}});
  }
}

}  // namespace troupe
