#include "gpu/attention_planner.hpp"

#include <map>
#include <random>
#include <set>

#include "base/arithmetic.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::gpu;

namespace {

std::vector<batch_run> random_runs(const step_limits& limits, std::mt19937& random) {
  std::vector<batch_run> runs;
  for (int row = 0; row < limits.rows && std::ssize(runs) < limits.slots;) {
    const int count = std::min<int>(limits.rows - row, random() % 4 > 0 ? 1 : 1 + random() % 90);
    runs.push_back({row, count, static_cast<int>(random() % (limits.length - count))});
    row += count;
  }
  return runs;
}

}  // namespace

TEST_CASE("tasks cover each query's stretches once, within the room that was set aside") {
  const unsigned seed = GENERATE(range(0U, 20U));
  INFO("seed " << seed);
  std::mt19937 random(seed);
  const int group = 1 + static_cast<int>(random() % 20);
  // So many heads and such long contexts use up the partials.
  const step_limits limits{.rows = 300,
                           .slots = 40,
                           .length = 20000,
                           .query_heads = 32 * group,
                           .kv = {.heads = 32},
                           .draft_rows = seed % 2 == 0 ? 0 : 128};
  const auto runs = random_runs(limits, random);
  attention_planner planner(limits, std::size_t{1} << 30);
  const auto tasks = planner.plan(runs);
  CHECK(std::ssize(tasks) <= planner.max_tasks());

  std::map<std::pair<int, int>, std::multiset<int>> stretches_by_query;
  std::multiset<int> partials;
  for (const attention_task& task : tasks) {
    for (int query = 0; query < task.queries; ++query) {
      stretches_by_query[{task.first_row, task.first_query + query}].insert(task.stretch);
    }
    const int warps = task.stretch == absent ? 0 : divide_up(task.queries, warp_queries);
    for (int warp = 0; warp < warps; ++warp) {
      partials.insert(task.first_partial + task.stretch * warps + warp);
    }
  }
  REQUIRE(!partials.empty());
  CHECK(*partials.rbegin() < planner.max_partials());
  CHECK(std::ranges::adjacent_find(partials) == partials.end());

  for (const batch_run& run : runs) {
    for (int query = 0; query < run.row_count * group; ++query) {
      const int task_end = round_up(query + 1, task_queries(limits.kv));
      const int rows = std::min(run.row_count, divide_up(task_end, group));
      std::multiset<int> all;
      while (std::ssize(all) * stretch_positions < run.first_position + rows) {
        all.insert(static_cast<int>(all.size()));
      }
      auto entry = stretches_by_query.extract({run.first_row, query});
      REQUIRE((entry && (entry.mapped() == all || entry.mapped() == std::multiset{absent})));
    }
  }
  CHECK(stretches_by_query.empty());
}

TEST_CASE("a draft's tasks share out the stretches that their own queries see") {
  const step_limits limits{.rows = 40,
                           .slots = 1,
                           .length = 2000,
                           .query_heads = 4,
                           .kv = {.heads = 1},
                           .draft_rows = 32};
  attention_planner planner(limits, std::size_t{1} << 30);
  const std::vector<batch_run> runs = {{0, 33, 2 * stretch_positions - 16}};
  std::map<int, std::set<int>> stretches_by_first_query;
  for (const attention_task& task : planner.plan(runs)) {
    stretches_by_first_query[task.first_query].insert(task.stretch);
  }
  const std::map<int, std::set<int>> expected = {{0, {0, 1}}, {64, {0, 1, 2}}, {128, {0, 1, 2}}};
  CHECK(stretches_by_first_query == expected);
}
