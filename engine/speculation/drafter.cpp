#include "engine/speculation/drafter.hpp"

#include <algorithm>
#include <utility>

#include "base/assert.hpp"
#include "engine/speculation/lookup_proposer.hpp"
#include "engine/speculation/model_proposer.hpp"

namespace troupe {
namespace {

/// With a draft that promises so many tokens, no further proposer is asked.
constexpr float enough_tokens = 3;

/// Each row needs a mask, and a slow grammar is found out only after all are made.
constexpr int most_guided_tokens = 8;

}  // namespace

drafter::drafter(const speculation_settings& settings, draft_model* model,
                 std::function<time_point()> now)
    : most_tokens_(settings.most_tokens) {
  TROUPE_ASSERT(settings.is_on() && settings.uses_model() == (model != nullptr));
  proposers_ = {make_lookup_proposer(lookup_text::prediction),
                model != nullptr ? make_model_proposer(*model, settings.is_adaptive, std::move(now))
                                 : make_lookup_proposer(lookup_text::sequence)};
}

std::vector<draft_offer> drafter::propose(std::vector<draft_job> jobs, const draft_round& round) {
  for (draft_job& job : jobs) {
    job.most_tokens =
        std::min({job.most_tokens, most_tokens_,
                  job.sequence->guide.is_constrained ? most_guided_tokens : most_tokens_});
  }
  for (int index = 0; index < proposer_count; ++index) {
    for (draft_job& job : jobs) {
      if (job.record != nullptr && job.record->expected_tokens() >= enough_tokens) {
        job.most_tokens = 0;
      }
      job.record = &records_[job.slot][index];
      job.record->begin(job.sequence->tokens);
    }
    proposers_[index]->propose(jobs, round);
  }
  std::vector<draft_offer> offers;
  for (const draft_job& job : jobs) {
    const auto& records = records_[job.slot];
    const auto* best = std::ranges::max_element(records, {}, &guess_record::expected_tokens);
    const std::span<const draft_token> guesses = best->guesses();
    const auto end = std::ranges::find_if(
        guesses, [&](const draft_token& guess) { return guess.chance < round.terms.least_chance; });
    if (end != guesses.begin()) {
      offers.push_back(
          {job.sequence->id, job.length(), {guesses.begin(), end}, best == records.data()});
    }
  }
  return offers;
}

}  // namespace troupe
