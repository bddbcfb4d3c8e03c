#include "engine/speculation/draft_governor.hpp"

#include <algorithm>
#include <functional>
#include <vector>

namespace troupe {
namespace {

/// A row may seem free, but a longer shot than this gains less than the measurements can be off by.
constexpr double least_useful_chance = 0.08;

/// No step can be queued behind one with drafts, so the device idles while the host hands over.
constexpr double handover_seconds = 300e-6;

}  // namespace

draft_terms draft_governor::terms_for(step_load plain) const {
  if (!is_adaptive_) {
    return {.least_chance = 0};
  }
  const double seconds = costs_.seconds(plain.work);
  if (seconds == 0) {
    // So that the first step's offers are there once it has been measured.
    return {.least_chance = 0.5F};
  }
  const double row_seconds = costs_.seconds(plain.work + plain.work / plain.tokens) - seconds;
  const double least_chance = std::max(row_seconds * plain.tokens / seconds, least_useful_chance);
  return {static_cast<float>(least_chance), plain.tokens, seconds, row_seconds};
}

int draft_governor::grant(std::span<draft_bid> bids, step_load plain, int most_rows) const {
  struct row {
    double worth;
    float chance;
    draft_bid* bid;
  };
  std::vector<row> rows;
  for (draft_bid& bid : bids) {
    for (const draft_token& guess : bid.tokens) {
      rows.push_back({guess.chance / bid.row_work, guess.chance, &bid});
    }
  }
  // Chances fall along a draft, so any beginning of this order holds beginnings of drafts.
  std::ranges::stable_sort(rows, std::greater(), &row::worth);
  const int most = std::min(most_rows, static_cast<int>(rows.size()));
  int granted = is_adaptive_ ? 0 : most;
  if (const double seconds = costs_.seconds(plain.work); is_adaptive_ && seconds > 0) {
    double tokens = plain.tokens;
    double work = plain.work;
    double best_rate = tokens / seconds;
    for (int index = 0; index < most; ++index) {
      tokens += rows[index].chance;
      work += rows[index].bid->row_work;
      if (const double rate = tokens / (costs_.seconds(work) + handover_seconds);
          rate > best_rate) {
        best_rate = rate;
        granted = index + 1;
      }
    }
  }
  for (const row& taken : std::span(rows).first(granted)) {
    ++taken.bid->granted_tokens;
  }
  return granted;
}

}  // namespace troupe
