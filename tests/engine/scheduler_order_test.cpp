// Who goes first when places in the queue, slots, blocks or a step's tokens are scarce.

#include <algorithm>

#include "tests/engine/scheduler_bench.hpp"

using namespace troupe;
using namespace troupe::test;

TEST_CASE("a full cache pauses the youngest sequence, and all finish") {
  scheduler_bench rig{.limits = {4, 8, 1000, 16, 8}};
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
  scheduler_bench rig{.limits = {4, 8, 1000, 16, 20}};
  rig.admit(1, 100, 90);
  rig.admit(2, 100, 90);
  rig.run_all();
  CHECK(rig.preempted == std::vector{id_of(2)});
  // The first ends with 12 blocks, which leaves the second 8 of the 10 that it had.
  CHECK(rig.recomputed_tokens > 16);
  CHECK(rig.recomputed_tokens <= 32);
  CHECK(rig.computed_tokens == 2 * 189 + rig.recomputed_tokens);
}

TEST_CASE("a sequence that nobody reads stops, gives way, and goes on when it has credit") {
  const auto limits = GENERATE(scheduler_limits{1, 8, 1000, 16, 100},  // It holds the only slot.
                               scheduler_limits{4, 8, 1000, 16, 20});  // It holds the blocks.
  scheduler_bench rig{.limits = limits};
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
  scheduler_bench rig{.limits = {1, 2, 1000, 16, 100}};
  CHECK(!rig.admit(1, 1, 1));
  CHECK(!rig.admit(2, 1, 1));
  CHECK(rig.admit(3, 1, 1).value().kind == error_kind::queue_full);
  rig.step();
  CHECK(!rig.admit(4, 1, 1));
  CHECK(rig.core.admit(std::vector<sequence_spec>(3)).value().kind == error_kind::invalid_input);
}

TEST_CASE("a better priority displaces a worse one from its slot or its blocks") {
  auto limits = GENERATE(scheduler_limits{1, 8, 1000, 16, 100},  // One slot.
                         scheduler_limits{4, 8, 1000, 16, 8});   // Blocks for one.
  limits.always_plan_ahead = GENERATE(false, true);
  scheduler_bench rig{.limits = limits};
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
  scheduler_bench rig{.limits = {4, 8, 1000, 16, 8}, .owner = {.priority = 1}};
  rig.admit(1, 10, 100);
  rig.owner.priority = 0;
  rig.admit(2, 10, 100);
  rig.run_all();
  CHECK(rig.preempted == std::vector{id_of(1)});
  CHECK(rig.finished == std::vector{id_of(2), id_of(1)});
}

TEST_CASE("a better priority's prompt gets the whole step, and waits for no worse leader") {
  scheduler_bench rig;
  rig.admit(1, 2000, 1, 1990);
  rig.owner.priority = -1;
  rig.admit(2, 2000, 1, 1990);
  rig.step();
  CHECK(rig.next_shares().size() == 1);
  CHECK(rig.next_shares().contains(2));
}

TEST_CASE("tenants get equal parts of a step for their prompts, and what others leave") {
  scheduler_bench rig;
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
  scheduler_bench rig{.limits = {4, 16, 1000, 16, 100, {}, GENERATE(false, true)}};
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
  scheduler_bench rig{.limits = {1, 8, 1000, 16, 100}};
  for (int stream = 1; stream <= 6; ++stream) {
    rig.owner.tenant = std::max(stream - 4, 0);
    rig.admit(stream, 2, 3);
  }
  rig.run_all();
  CHECK(rig.finished == std::vector{id_of(1), id_of(5), id_of(6), id_of(2), id_of(3), id_of(4)});
  CHECK(rig.preempted.empty());
}

TEST_CASE("a full queue still takes what is due to a tenant or a priority, up to twice its size") {
  scheduler_bench rig{.limits = {1, 6, 1000, 16, 100}};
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
