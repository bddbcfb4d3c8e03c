#pragma once

#include <deque>
#include <map>

#include "cache/cache_manager.hpp"
#include "engine/scheduler.hpp"
#include "engine/siblings.hpp"
#include "engine/step_runner.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/hashing_model.hpp"

namespace troupe::test {

inline sequence_id id_of(int stream) {
  return {static_cast<stream_id>(stream), 0};
}

/// While it is told to, it finds no token in the first row of a draft, as after a guess with NaN.
struct spoiling_model final : hashing_model {
  using hashing_model::hashing_model;

  std::vector<sampled_token> collect() override {
    std::vector<sampled_token> choices = hashing_model::collect();
    if (choices.size() > 1 && drafts_to_spoil > 0) {
      --drafts_to_spoil;
      choices.front().token = no_token;
    }
    return choices;
  }

  int drafts_to_spoil = 0;
};

/// A scheduler whose cache manager answers at once, and whose worker moves when it is told to.
struct scheduler_bench {
  scheduler_limits limits{.max_running = 4,
                          .max_unfinished = 8,
                          .max_step_tokens = 1000,
                          .block_tokens = 16,
                          .blocks = 1000};
  duration time_per_token = std::chrono::milliseconds(5);
  bool shares_prefixes = true;
  scheduler core{limits};
  cache_manager cache{{.blocks = limits.blocks,
                       .block_tokens = limits.block_tokens,
                       .shares_prefixes = shares_prefixes}};
  spoiling_model model{limits.blocks, limits.block_tokens};
  step_runner runner{model, limits.max_running, [] { return time_point(); }};
  std::deque<step_plan> plans;
  std::map<int, int> streams_by_slot;
  std::vector<sequence_id> preempted;
  std::vector<sequence_id> culprits;
  std::map<sequence_id, int> generated;
  std::vector<token_id> written;  ///< By all sequences.
  int computed_tokens = 0;
  int recomputed_tokens = 0;
  std::vector<sequence_id> finished;
  // Of the requests that are admitted next.
  sequence_owner owner;
  int choices = 1;
  bool has_beams = false;
  bool scores_prompt = false;
  row_readouts readouts;

  /// The prompt's first `shared_tokens` are like those of any other, and the rest are its own.
  std::optional<error_info> admit(int stream, int prompt_tokens, int new_tokens,
                                  int shared_tokens = 0) {
    std::vector<token_id> prompt(shared_tokens, 100);
    prompt.resize(prompt_tokens, 100 + stream);
    const sequence_spec first{.id = id_of(stream),
                              .beams = has_beams ? choices : 0,
                              .owner = owner,
                              .tokens = prompt,
                              .prompt_length = prompt_tokens,
                              .max_length = prompt_tokens + new_tokens,
                              .sampling = {.readouts = readouts},
                              .unscored_rows = scores_prompt ? prompt_tokens - 1 : 0,
                              .scoring = {.readouts = readouts}};
    auto refusal = core.admit(with_siblings({first}, {.choices_per_prompt = choices}));
    settle();
    return refusal;
  }

  void settle() {
    for (bool asked = true; asked;) {
      scheduler_effects effects = core.advance();
      for (const slot_ref slot : effects.released_slots) {
        runner.release(slot);
      }
      for (const auto& notice : effects.started) {
        recomputed_tokens += notice.recomputed_tokens;
      }
      for (const auto& notice : effects.preempted) {
        preempted.push_back(notice.sequence);
      }
      for (const claim_failure& culprit : effects.culprits) {
        culprits.push_back(culprit.sequence);
      }
      for (const step_plan& plan : effects.plans) {
        for (const slot_start& start : plan.starts) {
          streams_by_slot[start.slot.index] = static_cast<int>(start.sequence.id.stream);
        }
      }
      plans.insert(plans.end(), effects.plans.begin(), effects.plans.end());
      asked = effects.cache.asks();
      core.hear(cache.carry_out(effects.cache).news);
    }
  }

  /// Runs the next step, and returns how many tokens it computed.
  int step() {
    REQUIRE(!plans.empty());
    runner.submit(plans.front());
    step_result result = runner.collect().result;
    plans.pop_front();
    result.elapsed = result.computed_tokens * time_per_token;
    for (const step_token& token : result.tokens) {
      ++generated[token.sequence];
      written.push_back(token.token);
      finished.insert(finished.end(), token.is_last ? 1 : 0, token.sequence);
    }
    computed_tokens += result.computed_tokens;
    core.finish_step(result);
    settle();
    return result.computed_tokens;
  }

  /// The tokens of the next step, by stream.
  std::map<int, int> next_shares() {
    std::map<int, int> shares;
    for (const plan_entry& entry : plans.at(0).entries) {
      shares[streams_by_slot.at(entry.slot.index)] += entry.token_count;
    }
    return shares;
  }

  void run_all() {
    while (!plans.empty()) {
      step();
    }
  }
};

}  // namespace troupe::test
