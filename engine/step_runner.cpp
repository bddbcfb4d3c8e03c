#include "engine/step_runner.hpp"

#include <algorithm>
#include <utility>

#include "base/assert.hpp"
#include "base/error.hpp"

namespace troupe {
namespace {

std::string describe_failure(const error& cause) {
  return std::string("the device has failed: ") + cause.what();
}

}  // namespace

template <class Call>
void step_runner::call_unless_broken(Call call) {
  if (!breakdown_.empty()) {
    return;
  }
  try {
    call();
  } catch (const error& cause) {
    breakdown_ = describe_failure(cause);
  }
}

void step_runner::start_anew() {
  open_.clear();
  breakdown_.clear();
  if (drafter_) {
    drafter_.emplace(speculation_, draft_model_, now_);
  }
}

void step_runner::submit(step_plan plan, step_round round) {
  // A step that the device does not have could not supply pending tokens.
  TROUPE_ASSERT(open_.empty() || (open_.size() < max_open_steps && open_.back().is_on_device));
  open_step& step = open_.emplace_back();
  step.began = now_();
  step.terms = plan.terms;
  step.members = slots_.fill_batch(std::move(plan), batch_);
  step.copies = batch_.copies;
  step.rows = batch_.rows();
  step.is_padded = round.rows > step.rows;
  if (round.rows > 0) {
    batch_.agreed_round = round;
  }
  if (batch_.round().rows == 0 || !breakdown_.empty()) {
    return;
  }
  try {
    model_.submit(batch_);
    step.began += model_.time_kept_out();
    step.is_on_device = true;
    step.awaits_masks = batch_.has_late_masks;
  } catch (const error& cause) {
    step.failure = describe_failure(cause);
  }
  give_oldest_its_masks();
  step.submit_time = now_() - step.began;
}

bool step_runner::should_collect() {
  return open_.size() == max_open_steps || (!open_.empty() && is_oldest_done());
}

step_outcome step_runner::collect() {
  TROUPE_ASSERT(!open_.empty());
  const open_step step = std::move(open_.front());
  open_.pop_front();
  std::vector<sampled_token> tokens;
  if (step.is_on_device) {
    call_unless_broken([&] { tokens = model_.collect(); });
  }
  if (const std::string& failure = breakdown_.empty() ? step.failure : breakdown_;
      !failure.empty()) {
    return {.result = {.failure = failure, .failed = slots_.evict(step.members)}};
  }
  const duration elapsed = time_of(step);
  step_outcome done = slots_.accept(step.members, std::move(tokens));
  give_oldest_its_masks();
  if (drafter_ && breakdown_.empty()) {
    call_unless_broken([&] {
      done.result.offers = drafter_->propose(slots_.draft_jobs(step.members),
                                             {step.terms, step.copies, open_.empty()});
    });
    done.result.has_failed_to_draft = !breakdown_.empty();
  }
  done.result.computed_tokens = step.rows;
  done.result.elapsed = elapsed;
  done.result.was_padded = step.is_padded;
  return done;
}

/// Nothing is submitted behind a step that awaits them, so the batch is still its own.
void step_runner::give_oldest_its_masks() {
  if (!open_.empty() && std::exchange(open_.front().awaits_masks, false)) {
    call_unless_broken([&] {
      slots_.add_masks(batch_);
      model_.choose(batch_);
    });
  }
}

bool step_runner::is_oldest_done() {
  bool is_done = true;
  if (open_.front().is_on_device) {
    call_unless_broken([&] { is_done = model_.is_done(); });
  }
  return is_done;
}

/// A queued step's time starts when the one ahead of it ends. The host may see that end late, and a
/// time that is too short would have the pacer plan huge steps. So a step that is done already
/// keeps the time since its `submit`, and none takes less than its `submit` did.
duration step_runner::time_of(const open_step& finished) {
  const time_point now = now_();
  if (!open_.empty() && (open_.front().awaits_masks || !is_oldest_done())) {
    open_.front().began = now;
  }
  return std::max(now - finished.began, finished.submit_time);
}

}  // namespace troupe
