#include "engine/speculation/draft_sampler.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/keyed_random.hpp"

namespace troupe {
namespace {

struct candidate {
  token_id token = 0;
  float score = 0;
  token_tally tally;
};

void adjust(std::vector<candidate>& candidates, const sequence_spec& sequence,
            std::span<const draft_token> draft) {
  const auto with = [&](token_id token, auto change) {
    if (const auto found = std::ranges::find(candidates, token, &candidate::token);
        found != candidates.end()) {
      change(*found);
    }
  };
  for (const token_bias& entry : sequence.sampling.logit_bias) {
    with(entry.token, [&](candidate& one) { one.score += entry.bias; });
  }
  if (sequence.sampling.penalty == penalties{}) {
    return;
  }
  for (int position = 0; position < std::ssize(sequence.tokens); ++position) {
    with(sequence.tokens[position],
         [&](candidate& one) { one.tally.add(position < sequence.prompt_length); });
  }
  for (const draft_token& guess : draft) {
    with(guess.token, [](candidate& one) { one.tally.add(false); });
  }
  for (candidate& one : candidates) {
    one.score = sequence.sampling.penalty.apply(one.score, one.tally);
  }
}

void truncate(std::vector<candidate>& candidates, const sampling_params& params) {
  std::ranges::stable_sort(candidates, std::greater(), &candidate::score);
  const auto weight_of = [&, best = candidates.front().score](const candidate& one) {
    return std::exp((one.score - best) / params.temperature);
  };
  std::erase_if(candidates, [&](const candidate& one) { return weight_of(one) < params.min_p; });
  if (params.top_k > 0 && params.top_k < std::ssize(candidates)) {
    candidates.resize(params.top_k);
  }
  double wanted = 0;
  for (const candidate& one : candidates) {
    wanted += params.top_p * weight_of(one);
  }
  std::size_t kept = 0;
  do {
    wanted -= weight_of(candidates[kept++]);
  } while (kept < candidates.size() && wanted > 0);
  candidates.resize(kept);
}

}  // namespace

draft_pick pick_as_target_would(const sampled_token& scores, const sequence_spec& sequence,
                                std::span<const draft_token> draft) {
  std::vector<candidate> candidates;
  float known_mass = 0;
  for (const auto& [token, logprob] : scores.top) {
    if (const float logit = logprob + scores.log_total; std::isfinite(logit)) {
      candidates.push_back({token, logit});
      known_mass += std::exp(logprob);
    }
  }
  if (candidates.empty()) {
    return {};
  }
  adjust(candidates, sequence, draft);
  if (const sampling_params& params = sequence.sampling; !params.is_greedy()) {
    truncate(candidates, params);
    // The winner of the race has the best of these scores, and its lead tells how safe it is.
    const keyed_random random(params.seed, static_cast<int>(sequence.tokens.size() + draft.size()));
    for (candidate& one : candidates) {
      one.score -=
          params.temperature * static_cast<float>(std::log(-std::log(random.uniform(one.token))));
    }
  }
  const candidate winner = std::ranges::max(candidates, {}, &candidate::score);
  float total = 0;
  for (const candidate& one : candidates) {
    total += std::exp(one.score - winner.score);
  }
  const float confidence = known_mass / total;
  return std::isfinite(confidence) ? draft_pick{winner.token, std::min(confidence, 1.0F)}
                                   : draft_pick{};
}

}  // namespace troupe
