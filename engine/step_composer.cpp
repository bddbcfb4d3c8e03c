#include "engine/step_composer.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

namespace troupe {
namespace {

double work_of(const step_share& share, const work_model& costs) {
  return costs.of_run(share.sequence->depth(), share.token_count,
                      share.sequence->logit_rows_in(share.token_count));
}

/// A budget takes all of a scored prompt's rows to have logits, also those that it computes again.
bool is_scored(const step_share& share) {
  return share.sequence->spec.unscored_rows > 0;
}

double budgeted_work(const step_share& share, int position, int count, const work_model& costs) {
  return costs.of_run(position, count, is_scored(share) ? count : 0);
}

/// Gives a row with readouts to each of those that have waited longest for one, and what is left in
/// equal parts to the prompts that flow on credit. The others sit the step out.
void share_readouts(std::span<step_share> shares) {
  std::vector<step_share*> readers;
  for (step_share& share : shares) {
    const sequence_spec& spec = share.sequence->spec;
    if (spec.sampling.readouts.any() || spec.withheld_rows() > 0) {
      readers.push_back(&share);
    }
  }
  std::ranges::stable_sort(readers, std::greater(),
                           [](const step_share* share) { return share->sequence->missed_steps; });
  for (; readers.size() > max_step_readouts; readers.pop_back()) {
    int& missed = readers.back()->sequence->missed_steps;
    missed = std::max(missed, 0) + 1;
    readers.back()->most_tokens = 0;
  }
  int spare_rows = max_step_readouts - static_cast<int>(readers.size());
  auto prompts = std::ranges::count_if(
      readers, [](const step_share* share) { return share->sequence->spec.withheld_rows() > 0; });
  for (step_share* share : readers) {
    scheduled_sequence& sequence = *share->sequence;
    sequence.missed_steps = std::min(sequence.missed_steps, 0) - 1;
    if (sequence.spec.withheld_rows() > 0) {
      const int more = std::min({static_cast<int>(spare_rows / prompts--),
                                 sequence.spec.withheld_rows(), sequence.allowed_rows() - 1});
      share->most_tokens = sequence.silent_rows() + 1 + more;
      spare_rows -= more;
    }
  }
}

/// What is left of a step for prompts.
struct allowance {
  double work = 0;
  int tokens = 0;
};

/// The prompts of one owner, from the oldest.
struct prompt_group {
  std::span<step_share> prompts;
  int priority = 0;
  double wanted_work = 0;
};

/// The oldest prompt is sure of half the budget and of `least_tokens`, so it cannot starve. The
/// rest goes to those that are nearest their end, so a short question does not wait behind a long
/// document. Gives what they have taken.
allowance share_among_prompts(std::span<step_share> prompts, allowance budget, int least_tokens,
                              const work_model& costs) {
  allowance left = budget;
  const auto extend = [&](step_share& share, double work, int least, int most) {
    const int position = share.sequence->depth() + share.token_count;
    const int rest = share.most_tokens - share.token_count;
    const int affordable = costs.tokens_within(position, std::max(work, 0.0), is_scored(share));
    const int count = std::min({std::max(affordable, least), rest, most});
    share.token_count += count;
    left.tokens -= count;
    left.work -= budgeted_work(share, position, count, costs);
  };
  extend(prompts.front(), left.work / 2, least_tokens, (left.tokens + 1) / 2);
  std::ranges::stable_sort(prompts, {}, [](const step_share& share) {
    return share.sequence->unplanned_tokens() - share.token_count;
  });
  for (step_share& share : prompts) {
    extend(share, left.work, 0, left.tokens);
  }
  return {budget.work - left.work, budget.tokens - left.tokens};
}

/// By priority, and within one from the most modest, so that others get what it leaves.
std::vector<prompt_group> group_by_owner(std::span<step_share> prompts, const work_model& costs) {
  const auto owner_of = [](const step_share& share) { return share.sequence->spec.owner; };
  std::ranges::stable_sort(prompts, {}, owner_of);
  std::vector<prompt_group> groups;
  for (auto first = prompts.begin(); first != prompts.end();) {
    const auto end = std::ranges::upper_bound(prompts, owner_of(*first), {}, owner_of);
    prompt_group group{{first, end}, owner_of(*first).priority};
    for (const step_share& share : group.prompts) {
      group.wanted_work += budgeted_work(share, share.sequence->depth(), share.most_tokens, costs);
    }
    groups.push_back(group);
    first = end;
  }
  std::ranges::stable_sort(groups, {}, [](const prompt_group& group) {
    return std::pair(group.priority, group.wanted_work);
  });
  return groups;
}

/// Each tenant of the best priority gets at least a token, which costs what decoding would.
void share_among_owners(std::span<step_share> prompts, allowance left, const work_model& costs) {
  const std::vector<prompt_group> groups = group_by_owner(prompts, costs);
  for (auto next = groups.begin(); next != groups.end(); ++next) {
    const auto end = std::ranges::upper_bound(groups, next->priority, {}, &prompt_group::priority);
    const int peers = static_cast<int>(end - next);
    const int least_tokens = next->priority == groups.front().priority ? 1 : 0;
    const allowance taken = share_among_prompts(
        next->prompts, {left.work / peers, left.tokens / peers}, least_tokens, costs);
    left.work -= taken.work;
    left.tokens -= taken.tokens;
  }
}

/// By priority, and then by the tokens that a run's tenant has ahead of it, so that tenants get
/// equal parts. Among their oldest runs, the one that has waited longest is first.
std::vector<scheduled_sequence*> whole_runs_in_line(std::span<scheduled_sequence* const> ready) {
  std::map<sequence_owner, std::int64_t> tokens_ahead;
  std::multimap<std::tuple<int, std::int64_t, int>, scheduled_sequence*> by_rank;
  for (scheduled_sequence* sequence : ready) {
    const sequence_owner& owner = sequence->spec.owner;
    by_rank.emplace(std::tuple(owner.priority, tokens_ahead[owner], -sequence->missed_steps),
                    sequence);
    tokens_ahead[owner] += sequence->length();
  }
  std::vector<scheduled_sequence*> line;
  line.reserve(ready.size());
  for (const auto& [rank, sequence] : by_rank) {
    line.push_back(sequence);
  }
  return line;
}

/// The first in line is taken whatever it costs, so none starves. Others pass those that do not
/// fit.
step_composition compose_whole_runs(std::span<scheduled_sequence* const> ready, allowance budget,
                                    const work_model& costs) {
  step_composition step;
  for (scheduled_sequence* sequence : whole_runs_in_line(ready)) {
    const step_share share{sequence, sequence->length()};
    const double work = step.prompt_work + work_of(share, costs);
    const bool fits = work <= budget.work && step.tokens + share.token_count <= budget.tokens &&
                      step.shares.size() < max_step_readouts;
    if (fits || step.shares.empty()) {
      step.shares.push_back(share);
      step.tokens += share.token_count;
      step.prompt_work = work;
    } else {
      ++sequence->missed_steps;
    }
  }
  return step;
}

}  // namespace

step_composition compose_step(std::span<scheduled_sequence* const> ready, int max_tokens,
                              const work_model& costs, const step_pacer& pacer) {
  if (ready.front()->spec.pooled.is_whole) {
    return compose_whole_runs(ready, {pacer.prompt_budget(0), max_tokens}, costs);
  }
  step_composition step;
  const auto add = [&](const step_share& share, double& work) {
    step.shares.push_back(share);
    step.tokens += share.token_count;
    work += work_of(share, costs);
  };
  std::vector<step_share> offers;
  offers.reserve(ready.size());
  step.shares.reserve(ready.size());
  for (scheduled_sequence* sequence : ready) {
    offers.push_back({sequence, 0, sequence->longest_run()});
  }
  share_readouts(offers);
  std::erase_if(offers, [](const step_share& offer) { return offer.most_tokens == 0; });
  std::vector<step_share> prompts;
  for (const step_share& offer : offers) {
    if (offer.sequence->unplanned_tokens() == 1) {
      add({offer.sequence, 1}, step.decode_work);
    } else {
      prompts.push_back(offer);
    }
  }
  if (!prompts.empty()) {
    share_among_owners(prompts, {pacer.prompt_budget(step.decode_work), max_tokens - step.tokens},
                       costs);
  }
  for (const step_share& share : prompts) {
    if (share.token_count > 0) {
      add(share, step.prompt_work);
    }
  }
  return step;
}

}  // namespace troupe
