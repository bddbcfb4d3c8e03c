#include "tests/fuzz/harness/mutator.hpp"
#include "tests/support/catch.hpp"

namespace troupe::fuzz {
namespace {

constexpr int mutations_per_target = 400;

TEST_CASE("a target accepts its seeds, and their mutations are accepted or clearly refused") {
  const target& subject = *GENERATE(from_range(all_targets));
  const mutator changes(subject);
  const std::vector<std::string>& seeds = changes.seeds();
  for (const std::string& seed : seeds) {
    CAPTURE(subject.name, seed);
    CHECK_NOTHROW(subject.run(seed));
  }

  int accepted = 0;
  for (int round = 0; round < mutations_per_target; ++round) {
    std::string input = seeds[round % seeds.size()];
    for (int change = 0; change <= round % 3; ++change) {
      input = changes.mutated(input, round * 3 + change);
    }
    CAPTURE(subject.name, round, input);
    REQUIRE_NOTHROW(accepted += accepts(subject, input) ? 1 : 0);
  }
  // Mutations that all fail at the first check would try nothing behind it.
  CAPTURE(subject.name);
  CHECK(accepted >= mutations_per_target / 20);
}

}  // namespace
}  // namespace troupe::fuzz
