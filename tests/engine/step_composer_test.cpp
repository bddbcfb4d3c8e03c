#include "engine/step_composer.hpp"

#include <deque>

#include "tests/support/catch.hpp"

using namespace troupe;

namespace {

/// Inputs that have to be whole runs, before a device that is faster than any step.
struct whole_inputs {
  std::deque<scheduled_sequence> all;
  std::vector<scheduled_sequence*> ready;

  void add(int count, int tokens, sequence_owner owner = {}) {
    for (int index = 0; index < count; ++index) {
      all.push_back({.spec = {.owner = owner,
                              .tokens = std::vector<token_id>(tokens),
                              .pooled = {.is_set = true, .is_whole = true}}});
      ready.push_back(&all.back());
    }
  }

  /// The lengths of the next step's runs, which then leave.
  std::vector<int> step(int max_tokens) {
    step_pacer pacer;
    pacer.observe(0, 1e9, std::chrono::seconds(1), false);
    std::vector<int> lengths;
    for (const step_share& share : compose_step(ready, max_tokens, {}, pacer).shares) {
      lengths.push_back(share.token_count);
      std::erase(ready, share.sequence);
    }
    return lengths;
  }
};

}  // namespace

TEST_CASE("whole inputs fill a step in order, and a short one passes those that do not fit") {
  whole_inputs inputs;
  inputs.add(3, 40);
  inputs.add(1, 15);
  CHECK(inputs.step(100) == std::vector{40, 40, 15});
  inputs.add(100, 1);
  CHECK(inputs.step(1000).size() == max_step_readouts);
}

TEST_CASE("tenants get equal parts of a step of whole inputs, after a better priority") {
  whole_inputs inputs;
  inputs.add(10, 20, {.tenant = 1});
  inputs.add(10, 10, {.tenant = 2});
  inputs.add(1, 5, {.priority = -1});
  CHECK(inputs.step(85) == std::vector{5, 20, 10, 10, 20, 10, 10});
}

TEST_CASE("a whole input as long as a step waits only once for an older tenant's short ones") {
  whole_inputs inputs;
  inputs.add(1, 10, {.tenant = 1});
  inputs.add(1, 100, {.tenant = 2});
  CHECK(inputs.step(100) == std::vector{10});
  inputs.add(5, 10, {.tenant = 1});
  std::ranges::reverse(inputs.ready);
  CHECK(inputs.step(100) == std::vector{100});
}
