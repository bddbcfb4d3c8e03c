#pragma once

#include "cache/tiers/tier.hpp"

namespace troupe {

/// Tiers that several models use at once, under one limit and in one order of eviction. The names
/// of their blocks must differ.
class shared_tiers {
public:
  explicit shared_tiers(tier_list tiers);

  /// For one model. The list keeps the tiers open.
  tier_list lend() const;

private:
  struct common_tier;
  class loan;

  std::vector<std::shared_ptr<common_tier>> tiers_;
};

}  // namespace troupe
