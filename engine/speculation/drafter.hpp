#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "base/draft_model.hpp"
#include "base/time.hpp"
#include "engine/speculation/proposer.hpp"
#include "engine/speculation/settings.hpp"
#include "engine/speculation/slot_states.hpp"

namespace troupe {

/// Asks the proposers after each step, and offers each sequence's most promising draft. Only the
/// leading worker has one; the other ranks find the drafts in their plans.
class drafter {
public:
  /// The `model` is null unless the settings use one.
  drafter(const speculation_settings& settings, draft_model* model,
          std::function<time_point()> now);

  /// Throws `error` if the device fails.
  std::vector<draft_offer> propose(std::vector<draft_job> jobs, const draft_round& round);

private:
  /// The prediction's, and the method's.
  static constexpr int proposer_count = 2;

  int most_tokens_;
  std::array<std::unique_ptr<proposer>, proposer_count> proposers_;
  slot_states<std::array<guess_record, proposer_count>> records_;
};

}  // namespace troupe
