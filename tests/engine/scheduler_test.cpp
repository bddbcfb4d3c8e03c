#include "engine/scheduler.hpp"

#include <algorithm>
#include <deque>

#include "cache/cache_manager.hpp"
#include "engine/siblings.hpp"
#include "engine/step_runner.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/hashing_model.hpp"

using namespace troupe;
using namespace std::chrono_literals;

namespace {

sequence_id id_of(int stream) {
  return {static_cast<stream_id>(stream), 0};
}

/// While it is told to, it finds no token in the first row of a draft, as after a guess with NaN.
struct spoiling_model final : test::hashing_model {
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
struct bench {
  scheduler_limits limits{.max_running = 4,
                          .max_unfinished = 8,
                          .max_step_tokens = 1000,
                          .block_tokens = 16,
                          .blocks = 1000};
  duration time_per_token = 5ms;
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

}  // namespace

TEST_CASE("a prompt's chunks shrink while another stream decodes, and grow when it has left") {
  bench rig;
  rig.admit(1, 4, 12);
  rig.admit(2, 5000, 1);
  rig.step();
  while (rig.generated[id_of(1)] < 12) {
    const int before = rig.generated[id_of(1)];
    const int tokens = rig.step();
    CHECK(tokens > 10);
    CHECK(tokens * rig.time_per_token <= step_pacer::shared_step);
    CHECK(rig.generated[id_of(1)] == before + 1);
  }
  const duration alone = rig.step() * rig.time_per_token;
  CHECK(alone > 2 * step_pacer::shared_step);
  CHECK(alone <= step_pacer::prompt_step);
}

TEST_CASE("waiting for another replica's larger step does not shrink a prompt's chunks") {
  step_pacer pacer;
  const double budget = pacer.prompt_budget(1);
  pacer.observe(1, budget, 500ms, /*was_padded=*/true);
  CHECK(pacer.prompt_budget(1) == budget);
  pacer.observe(1, budget, 500ms, /*was_padded=*/false);
  CHECK(pacer.prompt_budget(1) < budget);
}

TEST_CASE("beams that fork keep their slots from a full queue, and ride in every step") {
  bench rig{.time_per_token = 50ms, .shares_prefixes = false, .choices = 3, .has_beams = true};
  rig.admit(1, 2, 100);
  rig.choices = 1;
  rig.has_beams = false;
  for (int stream = 2; stream <= 6; ++stream) {
    REQUIRE_FALSE(rig.admit(stream, 1, 100));
  }
  REQUIRE(rig.admit(7, 1, 100));
  rig.step();
  for (int round = 1; round < 40; ++round) {
    CHECK(rig.plans.empty());
    const int parent = (round - 1) % 3;
    rig.core.turn_beams({id_of(1), {{parent, 1}, {parent, 2}, {parent, 3}}});
    rig.settle();
    CHECK(rig.next_shares() == std::map<int, int>{{1, 3}, {2, 1}});
    rig.step();
  }
  CHECK(rig.preempted.empty());
  CHECK(rig.recomputed_tokens == 0);
}

TEST_CASE("a short prompt does not wait for a long one to be read") {
  bench rig;
  rig.admit(1, 5000, 1);
  rig.admit(2, 20, 1);
  rig.step();
  rig.step();
  CHECK(rig.generated == std::map<sequence_id, int>{{id_of(2), 1}});
}

TEST_CASE("chunks shrink deep in a prompt, where attention costs more") {
  const work_model costs{.per_position = 0.001};
  CHECK(costs.tokens_within(0, 100) == 95);
  CHECK(costs.tokens_within(4000, 100) == 19);
  CHECK(costs.of_run(4000, 19, 0) <= 100);
  CHECK(costs.of_run(4000, 20, 0) > 100);
}

TEST_CASE("a scored prompt's chunks are shorter by the work of their logits") {
  const auto first_chunk = [](bool scores_prompt) {
    bench rig{.limits = {.max_running = 1,
                         .max_unfinished = 1,
                         .max_step_tokens = 1000,
                         .block_tokens = 16,
                         .blocks = 100,
                         .costs = {.per_logit_row = 3}},
              .scores_prompt = scores_prompt};
    rig.admit(1, 500, 1);
    return rig.step();
  };
  CHECK(first_chunk(false) == 4 * first_chunk(true));
}

TEST_CASE("sequences take turns at a step's readouts, and a scored prompt gets its own") {
  constexpr int streams = max_step_readouts + 20;
  bench rig{.limits = {.max_running = streams + 1,
                       .max_unfinished = streams + 1,
                       .max_step_tokens = 1000,
                       .block_tokens = 16,
                       .blocks = 1000},
            .readouts = {.logits = true}};
  for (int stream = 1; stream <= streams; ++stream) {
    rig.admit(stream, 1, 100);
  }
  rig.scores_prompt = true;
  rig.admit(streams + 1, 5, 100);
  // The model checks each step's count.
  for (int step = 0; step < 20; ++step) {
    rig.step();
  }
  for (int stream = 1; stream <= streams + 1; ++stream) {
    CHECK(rig.generated[id_of(stream)] >= 5);
  }
}

TEST_CASE("short steps are planned two at a time, and long ones one at a time") {
  for (const auto& [time_per_token, in_flight] : {std::pair{1ms, 2U}, std::pair{50ms, 1U}}) {
    bench rig{.time_per_token = time_per_token};
    rig.admit(1, 2, 9);
    rig.step();
    CHECK(rig.plans.size() == in_flight);
    rig.run_all();
    CHECK(rig.generated[id_of(1)] == 9);
  }
}

TEST_CASE("a long step has none queued behind it, however short the last one was") {
  bench rig{.time_per_token = 1ms};
  rig.admit(1, 2, 1);
  rig.run_all();
  rig.admit(2, 5000, 1);
  CHECK(rig.plans.size() == 1);
}

TEST_CASE("for an accelerator a step is queued behind every other, from the first on") {
  bench rig{.limits = {4, 8, 1000, 16, 1000, {}, true}, .time_per_token = 50ms};
  rig.admit(1, 200, 9);
  while (rig.generated[id_of(1)] < 8) {
    CHECK(rig.plans.size() == 2);
    rig.step();
  }
  CHECK(rig.plans.size() == 1);
}

TEST_CASE("a failed step's sequences leave, and their blocks wait for the step queued behind") {
  bench rig{.limits = {4, 8, 1000, 16, 1000, {}, true}};
  rig.admit(1, 2, 9);
  rig.plans.pop_front();
  rig.core.finish_step({.failure = "a fault", .failed = {id_of(1)}});
  rig.settle();
  CHECK(rig.core.load().running == 0);
  CHECK(rig.cache.used_blocks() == 1);
  CHECK(rig.step() == 0);
  CHECK(rig.cache.used_blocks() == 0);
}

TEST_CASE("a withdrawn sequence leaves the queued step, and its blocks wait for that step") {
  bench rig{.time_per_token = 1ms};
  rig.admit(1, 2, 9);
  rig.step();
  rig.core.withdraw(id_of(1));
  rig.settle();
  CHECK(rig.step() == 0);
  CHECK(rig.cache.used_blocks() == 1);
  CHECK(rig.step() == 0);
  CHECK(rig.cache.used_blocks() == 0);
  CHECK(rig.plans.empty());
}

TEST_CASE("a full cache pauses the youngest sequence, and all finish") {
  bench rig{.limits = {4, 8, 1000, 16, 8}};
  for (const int stream : {1, 2, 3}) {
    rig.admit(stream, 10, 100);
  }
  rig.run_all();
  REQUIRE(rig.preempted.size() >= 2);
  CHECK(rig.preempted.front() == id_of(3));
  CHECK(std::ranges::count(rig.preempted, id_of(1)) == 0);
  CHECK(rig.generated ==
        std::map<sequence_id, int>{{id_of(1), 100}, {id_of(2), 100}, {id_of(3), 100}});
}

TEST_CASE("a paused sequence computes again only the blocks that were taken from it") {
  bench rig{.limits = {4, 8, 1000, 16, 20}};
  rig.admit(1, 100, 90);
  rig.admit(2, 100, 90);
  rig.run_all();
  CHECK(rig.preempted == std::vector{id_of(2)});
  // The first ends with 12 blocks, which leaves the second 8 of the 10 that it had.
  CHECK(rig.recomputed_tokens > 16);
  CHECK(rig.recomputed_tokens <= 32);
  CHECK(rig.computed_tokens == 2 * 189 + rig.recomputed_tokens);
}

TEST_CASE("prompts that arrive together compute what they share once") {
  bench rig;
  for (const int stream : {1, 2, 3, 4}) {
    rig.admit(stream, 810, 1, 800);
  }
  rig.run_all();
  CHECK(rig.generated.size() == 4);
  CHECK(rig.computed_tokens == 800 + 4 * 10);
}

TEST_CASE("one that waits for a shared prefix lets others pass, and goes on if its leader leaves") {
  bench rig;
  rig.admit(1, 810, 1, 800);
  rig.admit(2, 810, 1, 800);
  rig.admit(3, 5, 1);
  rig.step();
  rig.step();
  CHECK(rig.generated == std::map<sequence_id, int>{{id_of(3), 1}});
  rig.core.withdraw(id_of(1));
  rig.settle();
  rig.run_all();
  CHECK(rig.generated[id_of(2)] == 1);
  CHECK(rig.computed_tokens == 810 + 5);
}

TEST_CASE("a sequence that nobody reads stops, gives way, and goes on when it has credit") {
  const auto limits = GENERATE(scheduler_limits{1, 8, 1000, 16, 100},  // It holds the only slot.
                               scheduler_limits{4, 8, 1000, 16, 20});  // It holds the blocks.
  bench rig{.limits = limits};
  rig.admit(1, 10, 300);
  rig.run_all();
  CHECK(rig.generated[id_of(1)] == credit_window_tokens);
  rig.admit(2, 10, 200);
  rig.run_all();
  CHECK(rig.generated[id_of(2)] == 200);
  CHECK(rig.core.extend({id_of(1), 500}));
  CHECK(!rig.core.extend({id_of(1), 1000}));
  rig.settle();
  rig.run_all();
  CHECK(rig.generated[id_of(1)] == 300);
}

TEST_CASE("a full queue refuses until a request has ended") {
  bench rig{.limits = {1, 2, 1000, 16, 100}};
  CHECK(!rig.admit(1, 1, 1));
  CHECK(!rig.admit(2, 1, 1));
  CHECK(rig.admit(3, 1, 1).value().kind == error_kind::queue_full);
  rig.step();
  CHECK(!rig.admit(4, 1, 1));
  CHECK(rig.core.admit(std::vector<sequence_spec>(3)).value().kind == error_kind::invalid_input);
}

TEST_CASE("each further choice computes only the last token of its prompt") {
  const int slots = GENERATE(1, 3, 8);
  const int block_tokens = GENERATE(16, 64);
  const int prompt_tokens = GENERATE(5, 128, 150);
  const int new_tokens = GENERATE(1, 3);
  bench rig{.limits = {slots, 8, 1000, block_tokens, 100},
            .shares_prefixes = GENERATE(true, false),
            .choices = 8};
  rig.admit(1, prompt_tokens, new_tokens);
  rig.run_all();
  CAPTURE(slots, block_tokens, prompt_tokens, new_tokens, rig.shares_prefixes);
  CHECK(rig.finished.size() == 8);
  CHECK(rig.computed_tokens == prompt_tokens + 7 + 8 * (new_tokens - 1));
  CHECK(rig.cache.is_at_rest());
}

TEST_CASE("further choices get their first tokens together, one step after the first choice") {
  bench rig{.limits = {8, 8, 1000, GENERATE(16, 64), 100}, .choices = 8};
  rig.admit(1, 256, 2);
  while (rig.generated.empty()) {
    rig.step();
  }
  rig.step();
  CHECK(rig.generated.size() == 8);
}

TEST_CASE("a better priority displaces a worse one from its slot or its blocks") {
  auto limits = GENERATE(scheduler_limits{1, 8, 1000, 16, 100},  // One slot.
                         scheduler_limits{4, 8, 1000, 16, 8});   // Blocks for one.
  limits.always_plan_ahead = GENERATE(false, true);
  bench rig{.limits = limits};
  rig.admit(1, 60, 40);
  rig.admit(2, 60, 40);
  rig.step();
  rig.owner.priority = -1;
  rig.admit(3, 80, 5);
  rig.run_all();
  CHECK(rig.finished == std::vector{id_of(3), id_of(1), id_of(2)});
  CHECK(rig.generated == std::map<sequence_id, int>{{id_of(1), 40}, {id_of(2), 40}, {id_of(3), 5}});
}

TEST_CASE("a full cache pauses the worst priority, however old") {
  bench rig{.limits = {4, 8, 1000, 16, 8}, .owner = {.priority = 1}};
  rig.admit(1, 10, 100);
  rig.owner.priority = 0;
  rig.admit(2, 10, 100);
  rig.run_all();
  CHECK(rig.preempted == std::vector{id_of(1)});
  CHECK(rig.finished == std::vector{id_of(2), id_of(1)});
}

TEST_CASE("a better priority's prompt gets the whole step, and waits for no worse leader") {
  bench rig;
  rig.admit(1, 2000, 1, 1990);
  rig.owner.priority = -1;
  rig.admit(2, 2000, 1, 1990);
  rig.step();
  CHECK(rig.next_shares().size() == 1);
  CHECK(rig.next_shares().contains(2));
}

TEST_CASE("tenants get equal parts of a step for their prompts, and what others leave") {
  bench rig;
  for (const int stream : {1, 2, 3}) {
    rig.admit(stream, 1000, 1);
  }
  rig.owner.tenant = 1;
  rig.admit(4, 150, 1);
  rig.step();
  auto shares = rig.next_shares();
  const int whole = shares[1] + shares[2] + shares[3] + shares[4];
  CHECK(std::abs(2 * shares[4] - whole) <= 2);
  while (rig.generated.empty()) {
    CHECK(rig.step() >= whole);
  }
  CHECK(rig.finished == std::vector{id_of(4)});
}

TEST_CASE("a tenant takes its share of the slots from a flood, and no more") {
  bench rig{.limits = {4, 16, 1000, 16, 100, {}, GENERATE(false, true)}};
  for (int stream = 1; stream <= 12; ++stream) {
    rig.owner.tenant = stream <= 8 ? 0 : 1;
    rig.admit(stream, 2, 20);
    if (stream == 8) {
      rig.step();
      rig.step();
    }
  }
  for (int step = 0; step < 5; ++step) {
    rig.step();
  }
  CHECK(rig.next_shares() == std::map<int, int>{{1, 1}, {2, 1}, {9, 1}, {10, 1}});
  rig.run_all();
  CHECK(rig.preempted == std::vector{id_of(4), id_of(3)});
  CHECK(rig.finished.size() == 12);
}

TEST_CASE("more tenants than slots take turns") {
  bench rig{.limits = {1, 8, 1000, 16, 100}};
  for (int stream = 1; stream <= 6; ++stream) {
    rig.owner.tenant = std::max(stream - 4, 0);
    rig.admit(stream, 2, 3);
  }
  rig.run_all();
  CHECK(rig.finished == std::vector{id_of(1), id_of(5), id_of(6), id_of(2), id_of(3), id_of(4)});
  CHECK(rig.preempted.empty());
}

TEST_CASE("a full queue still takes what is due to a tenant or a priority, up to twice its size") {
  bench rig{.limits = {1, 6, 1000, 16, 100}};
  int stream = 0;
  const auto accepted = [&](sequence_owner owner) {
    rig.owner = owner;
    int count = 0;
    while (!rig.admit(++stream, 1, 1)) {
      ++count;
    }
    return count;
  };
  CHECK(accepted({0, 1}) == 6);
  CHECK(accepted({1, 2}) == 0);
  CHECK(accepted({0, 2}) == 3);
  CHECK(accepted({0, 1}) == 0);
  CHECK(accepted({0, 3}) == 2);
  CHECK(accepted({-1, 1}) == 1);
}

TEST_CASE("a row that its draft has spoiled is planned again, and the answer is the same") {
  bench rig{.limits = {.max_running = 1,
                       .max_unfinished = 1,
                       .max_step_tokens = 100,
                       .block_tokens = 16,
                       .blocks = 100,
                       .speculation = {.method = draft_method::ngram, .is_adaptive = false}}};
  rig.runner.speculate(rig.limits.speculation, nullptr);
  rig.model.drafts_to_spoil = 3;
  rig.admit(1, 4, 200);
  rig.run_all();
  CHECK(rig.model.drafts_to_spoil == 0);
  CHECK(rig.written == test::hashing_model::answer(std::vector<token_id>(4, 101), 200, 0));
}
