#pragma once

#include "base/time.hpp"

namespace troupe {

/// A model's costs as "work", where 1 is a token's way through the layers' matrices.
struct work_model {
  double per_position = 0;  ///< For a token to attend to one position.
  double per_logit_row = 0;

  double of_run(int first_position, int token_count, int logit_rows) const;

  /// How many tokens from `first_position` on cost about `work`.
  int tokens_within(int first_position, double work, bool with_logits = false) const;
};

/// Bounds steps by time. It learns the device's speed from the steps that it has seen.
class step_pacer {
public:
  /// While others decode. A pause of this length still reads as a flowing stream.
  static constexpr auto shared_step = std::chrono::milliseconds(140);
  /// With prompts only: the longest that a newcomer or a cancellation should wait.
  static constexpr auto prompt_step = std::chrono::milliseconds(500);

  /// How much work prompts may add to a step that already holds `decode_work`.
  double prompt_budget(double decode_work) const;

  /// Whether to queue a step behind a running one of `work`. That hides the handover, which matters
  /// only for short steps, and makes newcomers wait a step longer, which matters only for long
  /// ones.
  bool should_plan_ahead(double work) const;

  void observe(double decode_work, double prompt_work, duration elapsed, bool was_padded);

private:
  double work_per_second_ = 128;
  duration last_step_ = prompt_step;
};

}  // namespace troupe
