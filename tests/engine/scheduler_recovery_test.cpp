#include "tests/engine/scheduler_bench.hpp"

using namespace troupe;
using namespace troupe::test;
using namespace std::chrono_literals;

namespace {

/// It runs after each of its target's steps, and fails every time.
struct failing_head final : draft_model {
  draft_model_limits limits() const override {
    return {.rows = 16, .length = 1000, .blocks = 100, .block_tokens = 16, .is_head = true};
  }

  std::vector<sampled_token> run(const batch& /*step*/, const state_source& /*states*/) override {
    throw error("the head has failed");
  }
};

/// The head fails in the middle of the prompt.
void admit_to_failing_head(scheduler_bench& rig) {
  static failing_head head;
  rig.runner.speculate(rig.limits.speculation, &head);
  rig.admit(1, 100, 5);
}

scheduler_limits drafting_limits(bool outlives_workers) {
  return {.max_running = 1,
          .max_unfinished = 1,
          .max_step_tokens = 16,
          .block_tokens = 16,
          .blocks = 100,
          .speculation = {.method = draft_method::mtp},
          .outlives_workers = outlives_workers};
}

}  // namespace

TEST_CASE("a request whose drafts keep crashing the worker is given up, though no step fails") {
  scheduler_bench rig{.limits = drafting_limits(/*outlives_workers=*/true), .time_per_token = 50ms};
  admit_to_failing_head(rig);
  const auto crash = [&] {
    REQUIRE(rig.plans.size() == 1);
    // The news of the loss overtakes the step's result, so no further step is planned.
    rig.core.lose_worker({"crashed"});
    CHECK(rig.step() > 0);
    REQUIRE(rig.plans.empty());
    rig.runner.start_anew();
    rig.core.regain_worker();
    rig.settle();
  };
  crash();
  CHECK(rig.culprits.empty());
  crash();
  CHECK(rig.culprits == std::vector{id_of(1)});
  CHECK(rig.plans.empty());
}

TEST_CASE("another replica's failures do not count against a request") {
  scheduler_bench rig{.limits = drafting_limits(/*outlives_workers=*/true), .time_per_token = 50ms};
  admit_to_failing_head(rig);
  for (int losses = 0; losses < 7; ++losses) {
    rig.core.lose_worker({.cause = "failed", .replica = 1}, /*is_bystander=*/true);
    CHECK(rig.step() > 0);
    rig.runner.start_anew();
    rig.core.regain_worker();
    rig.settle();
  }
  CHECK(rig.culprits.empty());
}

TEST_CASE("after a draft has failed, a request waits only for a worker that will be replaced") {
  const bool outlives_workers = GENERATE(true, false);
  scheduler_bench rig{.limits = drafting_limits(outlives_workers), .time_per_token = 50ms};
  admit_to_failing_head(rig);
  CHECK(rig.step() > 0);
  CHECK(rig.plans.empty() == outlives_workers);
  rig.run_all();
  CHECK(rig.core.load().running == (outlives_workers ? 1 : 0));
}
