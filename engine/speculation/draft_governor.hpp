#pragma once

#include <span>

#include "engine/speculation/draft.hpp"
#include "engine/speculation/step_costs.hpp"

namespace troupe {

struct step_load {
  int tokens = 0;
  double work = 0;
};

struct draft_bid {
  std::span<const draft_token> tokens;
  double row_work = 1;
  int granted_tokens = 0;
};

/// Decides how much of each draft a step checks: as much as gives the most tokens a second. Where
/// a step's time is in proportion to its rows, that is nothing.
class draft_governor {
public:
  /// Unless it `is_adaptive`, it grants all that fits.
  explicit draft_governor(bool is_adaptive) : is_adaptive_(is_adaptive) {}

  void observe(double work, duration elapsed) { costs_.observe(work, elapsed); }

  draft_terms terms_for(step_load plain) const;

  /// Gives the sum of what it has granted.
  int grant(std::span<draft_bid> bids, step_load plain, int most_rows) const;

private:
  bool is_adaptive_;
  step_costs costs_;
};

}  // namespace troupe
