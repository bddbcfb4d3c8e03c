#include "engine/round_table.hpp"

#include <algorithm>

namespace troupe {

step_round round_of(const step_plan& plan) {
  step_round round;
  for (const plan_entry& entry : plan.entries) {
    round.rows += entry.token_count;
    round.only_decodes = round.only_decodes && entry.token_count == entry.logit_rows &&
                         entry.token_count == 1 + std::ssize(entry.draft);
  }
  return round;
}

bool round_table::is_called() const {
  return !std::ranges::all_of(bids_, &std::deque<step_round>::empty);
}

bool round_table::is_complete() const {
  return std::ranges::none_of(bids_, &std::deque<step_round>::empty);
}

step_round round_table::close() {
  step_round round;
  for (auto& bids : bids_) {
    round.rows = std::max(round.rows, bids.front().rows);
    round.only_decodes = round.only_decodes && bids.front().only_decodes;
    bids.pop_front();
  }
  return round;
}

}  // namespace troupe
