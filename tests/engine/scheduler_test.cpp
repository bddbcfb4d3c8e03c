// What the scheduler puts into its steps.

#include "engine/scheduler.hpp"

#include "tests/engine/scheduler_bench.hpp"

using namespace troupe;
using namespace troupe::test;
using namespace std::chrono_literals;

TEST_CASE("a prompt's chunks shrink while another stream decodes, and grow when it has left") {
  scheduler_bench rig;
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
  scheduler_bench rig{
      .time_per_token = 50ms, .shares_prefixes = false, .choices = 3, .has_beams = true};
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
  scheduler_bench rig;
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
    scheduler_bench rig{.limits = {.max_running = 1,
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
  scheduler_bench rig{.limits = {.max_running = streams + 1,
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
    scheduler_bench rig{.time_per_token = time_per_token};
    rig.admit(1, 2, 9);
    rig.step();
    CHECK(rig.plans.size() == in_flight);
    rig.run_all();
    CHECK(rig.generated[id_of(1)] == 9);
  }
}

TEST_CASE("a long step has none queued behind it, however short the last one was") {
  scheduler_bench rig{.time_per_token = 1ms};
  rig.admit(1, 2, 1);
  rig.run_all();
  rig.admit(2, 5000, 1);
  CHECK(rig.plans.size() == 1);
}

TEST_CASE("for an accelerator a step is queued behind every other, from the first on") {
  scheduler_bench rig{.limits = {4, 8, 1000, 16, 1000, {}, true}, .time_per_token = 50ms};
  rig.admit(1, 200, 9);
  while (rig.generated[id_of(1)] < 8) {
    CHECK(rig.plans.size() == 2);
    rig.step();
  }
  CHECK(rig.plans.size() == 1);
}

TEST_CASE("a failed step's sequences leave, and their blocks wait for the step queued behind") {
  scheduler_bench rig{.limits = {4, 8, 1000, 16, 1000, {}, true}};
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
  scheduler_bench rig{.time_per_token = 1ms};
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

TEST_CASE("prompts that arrive together compute what they share once") {
  scheduler_bench rig;
  for (const int stream : {1, 2, 3, 4}) {
    rig.admit(stream, 810, 1, 800);
  }
  rig.run_all();
  CHECK(rig.generated.size() == 4);
  CHECK(rig.computed_tokens == 800 + 4 * 10);
}

TEST_CASE("one that waits for a shared prefix lets others pass, and goes on if its leader leaves") {
  scheduler_bench rig;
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

TEST_CASE("each further choice computes only the last token of its prompt") {
  const int slots = GENERATE(1, 3, 8);
  const int block_tokens = GENERATE(16, 64);
  const int prompt_tokens = GENERATE(5, 128, 150);
  const int new_tokens = GENERATE(1, 3);
  scheduler_bench rig{.limits = {slots, 8, 1000, block_tokens, 100},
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
  scheduler_bench rig{.limits = {8, 8, 1000, GENERATE(16, 64), 100}, .choices = 8};
  rig.admit(1, 256, 2);
  while (rig.generated.empty()) {
    rig.step();
  }
  rig.step();
  CHECK(rig.generated.size() == 8);
}

TEST_CASE("a row that its draft has spoiled is planned again, and the answer is the same") {
  scheduler_bench rig{
      .limits = {.max_running = 1,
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
  CHECK(rig.written == hashing_model::answer(std::vector<token_id>(4, 101), 200, 0));
}
