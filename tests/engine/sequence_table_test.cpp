#include "engine/sequence_table.hpp"

#include <random>
#include <set>

#include "tests/support/catch.hpp"

using namespace troupe;

TEST_CASE("a table of sequences keeps them in order and finds them, whatever it found last") {
  std::mt19937 random(1);
  sequence_table table;
  std::set<sequence_id> expected;
  for (int turn = 0; turn < 2000; ++turn) {
    const sequence_id id{static_cast<stream_id>(random() % 8), static_cast<int>(random() % 3)};
    REQUIRE(table.contains(id) == expected.contains(id));
    const auto next = expected.upper_bound(id);
    REQUIRE(table.first_after(id) == (next != expected.end() ? table.find(*next) : nullptr));
    if (const scheduled_sequence* found = table.find(id); random() % 2 == 0) {
      REQUIRE(table.extract(id).get() == found);
      expected.erase(id);
    } else if (expected.insert(id).second) {
      table.insert(std::make_unique<scheduled_sequence>(scheduled_sequence{.spec = {.id = id}}));
    }
    REQUIRE(std::ranges::equal(table, expected, {}, [](const auto& one) { return one->spec.id; }));
  }
}
