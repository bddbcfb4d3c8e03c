#include "engine/step_pacer.hpp"

#include <algorithm>
#include <cmath>

namespace troupe {
namespace {

// A step of a few tokens takes as long as reading the weights, however slow the device, so chunks
// smaller than these would slow the prompt and speed up nobody.
constexpr double least_shared_work = 10;
constexpr double least_prompt_work = 64;

}  // namespace

double work_model::of_run(int first_position, int token_count, int logit_rows) const {
  const double mean_position = first_position + token_count / 2.0;
  return token_count * (1 + per_position * mean_position) + logit_rows * per_logit_row;
}

int work_model::tokens_within(int first_position, double work, bool with_logits) const {
  // The positive root of `of_run(tokens) = work`, in the form that holds for `per_position` = 0.
  const double first = 1 + per_position * first_position + (with_logits ? per_logit_row : 0);
  const double tokens = 2 * work / (first + std::sqrt(first * first + 2 * per_position * work));
  return static_cast<int>(std::min(tokens, 1e9));
}

double step_pacer::prompt_budget(double decode_work) const {
  if (decode_work == 0) {
    return std::max(least_prompt_work, work_per_second_ * to_seconds(prompt_step));
  }
  // When decoding alone fills the step, prompts still get a third of it, or they would starve.
  const double spare = work_per_second_ * to_seconds(shared_step) - decode_work;
  return std::max({spare, least_shared_work, decode_work / 2});
}

bool step_pacer::should_plan_ahead(double work) const {
  // The rate misses the time for reading the weights, which the last step shows.
  constexpr auto short_step = std::chrono::milliseconds(10);
  return last_step_ < short_step && work < work_per_second_ * to_seconds(short_step);
}

void step_pacer::observe(double decode_work, double prompt_work, duration elapsed,
                         bool was_padded) {
  last_step_ = elapsed;
  const double measured = (decode_work + prompt_work) / std::max(to_seconds(elapsed), 1e-6);
  // A small step waits on memory, and a padded one on another replica, so they show only that the
  // device is at least this fast.
  if (measured > work_per_second_ || (prompt_work > 0 && elapsed > shared_step && !was_padded)) {
    work_per_second_ = (work_per_second_ + measured) / 2;
  }
}

}  // namespace troupe
