#include "engine/step_runner.hpp"

#include "tests/support/async_model.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/letter_model.hpp"

using namespace troupe;
using namespace troupe::test;
using namespace std::chrono_literals;
using tokens = std::vector<token_id>;

namespace {

constexpr int slots = 2;
constexpr int prompt_tokens = 3;
constexpr device_script slow{.least_looks = 100, .most_looks = 100};

/// Lets a test pass time inside `submit`, and spoil a step's tokens.
struct scripted_model final : async_model {
  using async_model::async_model;

  void submit(const batch& step) override {
    async_model::submit(step);
    submitted = step.tokens;
    now += submit_time;
    calls += "submit ";
  }

  void choose(const batch& step) override {
    async_model::choose(step);
    calls += "choose ";
  }

  std::vector<sampled_token> collect() override {
    auto choices = async_model::collect();
    calls += "collect ";
    if (finds_no_token) {
      choices.at(spoiled_output).token = no_token;
    }
    return choices;
  }

  std::string calls;
  tokens submitted;
  time_point now;
  duration submit_time{};
  bool finds_no_token = false;
  int spoiled_output = 0;
};

// Each generation is a sequence of its own, with a prompt and a block of its own.

sequence_id id_of(slot_ref slot) {
  return {stream_id{slot.generation}, 0};
}

tokens prompt_of(slot_ref slot) {
  tokens prompt(prompt_tokens, static_cast<token_id>(slot.generation));
  return prompt;
}

tokens answer_of(slot_ref slot, int count) {
  return hashing_model::answer(prompt_of(slot), count, 0);
}

step_plan prompts(const std::vector<slot_ref>& members, const tokens& end_tokens = {}) {
  step_plan plan;
  for (const slot_ref slot : members) {
    plan.starts.push_back({slot,
                           {.id = id_of(slot),
                            .tokens = prompt_of(slot),
                            .prompt_length = prompt_tokens,
                            .max_length = 16,
                            .end_tokens = end_tokens}});
    plan.entries.push_back({slot, 0, prompt_tokens, 1, {static_cast<block_id>(slot.generation)}});
  }
  return plan;
}

/// The step that reads each member's generated token number `index`.
step_plan decodes(const std::vector<slot_ref>& members, int index) {
  step_plan plan;
  for (const slot_ref slot : members) {
    plan.entries.push_back({slot, prompt_tokens + index, 1, 1, {}});
  }
  return plan;
}

tokens tokens_of(const step_outcome& done) {
  tokens chosen;
  for (const slot_report& entry : done.reports) {
    chosen.push_back(entry.report.token.token);
  }
  return chosen;
}

/// Forbids the first sequence its second token, after its first.
step_plan with_bad_word(step_plan plan) {
  slot_start& start = plan.starts.front();
  start.sequence.guide.bad_words = {answer_of(start.slot, 2)};
  return plan;
}

struct bench {
  device_script script = slow;
  scripted_model model{8, 16, script};
  served_model description = letter_model(16);
  step_runner runner{model, slots, [this] { return model.now; }, &description};
};

constexpr slot_ref first{0, 1};
constexpr slot_ref second{1, 2};
constexpr slot_ref successor{0, 3};

}  // namespace

TEST_CASE("a queued step names the tokens of the one ahead by their place among its outputs") {
  bench rig;
  rig.runner.submit(prompts({first, second}));
  rig.runner.submit(decodes({second, first}, 0));
  CHECK(rig.model.submitted == tokens{pending_token(1), pending_token(0)});
  CHECK(tokens_of(rig.runner.collect()) == tokens{answer_of(first, 1)[0], answer_of(second, 1)[0]});
  const step_outcome done = rig.runner.collect();
  CHECK(tokens_of(done) == tokens{answer_of(second, 2)[1], answer_of(first, 2)[1]});
  CHECK(done.reports.front().report.steps == 2);

  rig.runner.submit(decodes({first}, 1));
  CHECK(rig.model.submitted == tokens{answer_of(first, 2)[1]});
}

TEST_CASE("a running step is waited for only when there is no room for another") {
  bench rig;
  CHECK(!rig.runner.should_collect());
  rig.runner.submit(prompts({first}));
  CHECK(!rig.runner.should_collect());
  rig.runner.submit(decodes({first}, 0));
  CHECK(rig.runner.should_collect());
  rig.runner.collect();
  CHECK(!rig.runner.should_collect());

  bench at_once{.script = {}};
  at_once.runner.submit(prompts({first}));
  CHECK(at_once.runner.should_collect());
}

TEST_CASE("a sequence that has ended gets no token from the step queued behind") {
  bench rig;
  const bool has_end_token = GENERATE(true, false);
  rig.runner.submit(prompts({first}, has_end_token ? answer_of(first, 1) : tokens{}));
  rig.runner.submit(decodes({first}, 0));
  rig.model.finds_no_token = !has_end_token;
  CHECK(rig.runner.collect().result.tokens.at(0).is_last);
  const step_outcome surplus = rig.runner.collect();
  CHECK(surplus.result.computed_tokens == 1);
  CHECK(surplus.result.tokens.empty());
  CHECK(surplus.reports.empty());
}

TEST_CASE("a row that a draft may have spoiled is computed again") {
  bench rig;
  const int row = GENERATE(0, 1);
  const tokens answer = answer_of(first, 4);
  rig.runner.submit(prompts({first}));
  rig.runner.collect();
  rig.runner.submit({.entries = {{first, prompt_tokens, 3, 3, {}, {answer[1], answer[2]}}}});
  rig.model.finds_no_token = true;
  rig.model.spoiled_output = row;
  const step_outcome done = rig.runner.collect();
  CHECK(tokens_of(done) == tokens(row, answer[1]));
  CHECK(std::ssize(done.result.spoiled) == 1 - row);

  rig.model.finds_no_token = false;
  rig.runner.submit(decodes({first}, row));
  CHECK(tokens_of(rig.runner.collect()) == tokens{answer[row + 1]});
}

TEST_CASE("a slot's next tenant does not get the token of one that was released") {
  bench rig;
  rig.runner.submit(prompts({first}));
  rig.runner.release(first);
  rig.runner.submit(prompts({successor}));
  CHECK(rig.runner.collect().reports.empty());
  CHECK(tokens_of(rig.runner.collect()) == answer_of(successor, 1));
}

TEST_CASE("a plan that all its sequences have left waits its turn, and never reaches the model") {
  bench rig;
  rig.runner.submit(prompts({first, second}));
  rig.runner.release(first);
  rig.runner.submit(decodes({first}, 0));
  CHECK(rig.model.open_steps() == 1);
  CHECK(tokens_of(rig.runner.collect()) == answer_of(second, 1));
  CHECK(rig.runner.should_collect());
  CHECK(rig.runner.collect().result.computed_tokens == 0);
}

TEST_CASE("a guided step is on the device before the token comes that its mask depends on") {
  bench rig;
  rig.runner.submit(with_bad_word(prompts({first, second})));
  rig.runner.submit(decodes({second, first}, 0));
  CHECK(rig.model.calls == "submit choose submit ");
  CHECK(rig.model.submitted == tokens{pending_token(1), pending_token(0)});
  rig.runner.collect();
  CHECK(rig.model.calls == "submit choose submit collect choose ");
  const tokens guided = hashing_model::answer(prompt_of(first), 2, 0, {}, {answer_of(first, 2)});
  REQUIRE(guided != answer_of(first, 2));
  CHECK(tokens_of(rig.runner.collect()) == tokens{answer_of(second, 2)[1], guided[1]});

  rig.model.calls.clear();
  rig.runner.submit(decodes({second}, 1));
  CHECK(rig.model.calls == "submit ");
}

TEST_CASE("a sequence that leaves before its late mask is made only loses its token") {
  bench rig;
  const bool is_released = GENERATE(true, false);
  step_plan plan = with_bad_word(prompts({first, second}));
  plan.starts.front().sequence.end_tokens = is_released ? tokens{} : answer_of(first, 1);
  rig.runner.submit(plan);
  rig.runner.submit(decodes({first, second}, 0));
  if (is_released) {
    rig.runner.release(first);
  }
  rig.runner.collect();
  CHECK(tokens_of(rig.runner.collect()) == tokens{answer_of(second, 2)[1]});
}

TEST_CASE("a failure between a step's layers and its choice fails that step") {
  const auto call = GENERATE(model_call::collect, model_call::choose);
  bench rig{.script = {.failing_call = call, .good_steps = 2, .stays_broken = false}};
  rig.runner.submit(with_bad_word(prompts({first})));
  rig.runner.submit(decodes({first}, 0));
  CHECK(rig.runner.collect().result.failure.empty() == (call == model_call::choose));
  CHECK(rig.runner.should_collect());
  CHECK_THAT(rig.runner.collect().result.failure, mentions(async_model::failure_text));
  CHECK(!rig.runner.is_occupied(first.index));
}

TEST_CASE("a step's time leaves out its wait behind another") {
  bench rig;
  rig.model.submit_time = 2ms;
  rig.runner.submit(prompts({first}));
  rig.runner.submit(decodes({first}, 0));
  rig.model.now += 26ms;
  CHECK((rig.runner.collect().result.elapsed == 30ms));
  SECTION("when it runs on") {
    rig.model.now += 7ms;
    CHECK((rig.runner.collect().result.elapsed == 7ms));
  }
  SECTION("but is never less than it took to submit") {
    CHECK((rig.runner.collect().result.elapsed == 2ms));
  }
}

TEST_CASE("a step whose start the host has missed is timed from its submission") {
  bench rig{.script = {}};
  rig.runner.submit(prompts({first}));
  rig.model.now += 1ms;
  rig.runner.submit(decodes({first}, 0));
  rig.model.now += 30ms;
  rig.runner.collect();
  CHECK((rig.runner.collect().result.elapsed == 30ms));
}

TEST_CASE("a step that cannot be submitted ends its own sequences, and no others") {
  bench rig{.script = {.good_steps = 1, .stays_broken = false}};
  rig.runner.submit(prompts({first, second}));
  rig.runner.submit(decodes({first}, 0));
  CHECK(rig.runner.collect().reports.size() == 2);
  const step_result result = rig.runner.collect().result;
  CHECK_THAT(result.failure, mentions(async_model::failure_text));
  CHECK(result.failed == std::vector{id_of(first)});

  rig.runner.submit(decodes({first, second}, 0));
  CHECK(tokens_of(rig.runner.collect()) == tokens{answer_of(second, 2)[1]});
}

TEST_CASE(
    "any other error fails the open steps and all later ones, whatever the device says then") {
  const auto call = GENERATE(model_call::is_done, model_call::collect);
  bench rig{.script = {.failing_call = call, .good_steps = 0, .stays_broken = false}};
  rig.runner.submit(prompts({first}));
  CHECK(rig.runner.should_collect());
  CHECK(rig.runner.collect().result.failed == std::vector{id_of(first)});

  rig.runner.submit(prompts({second}));
  CHECK(rig.model.submitted == prompt_of(first));
  CHECK(rig.runner.should_collect());
  const step_result result = rig.runner.collect().result;
  CHECK_THAT(result.failure, mentions(async_model::failure_text));
  CHECK(result.failed == std::vector{id_of(second)});
}
