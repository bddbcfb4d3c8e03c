#include <condition_variable>
#include <latch>

#include "tests/actors/replica_fixture.hpp"

using namespace troupe;
using namespace troupe::test;

namespace {

struct seen_step {
  tokens rows;
  std::vector<int> positions;
  std::vector<block_id> blocks;
  int round_rows = 0;  ///< 0 without an agreed round.
  bool only_decodes = false;

  bool operator==(const seen_step&) const = default;
};

/// The steps of each rank. As with real collectives, none is done until all ranks have begun it.
class team_log {
public:
  explicit team_log(int ranks) : steps_(ranks) {}

  void add(int rank, const batch& step) {
    const step_round round = step.agreed_round.value_or(step_round{});
    seen_step seen{step.tokens, step.positions, {}, round.rows, round.only_decodes};
    for (const batch_run& run : step.runs) {
      seen.blocks.insert(seen.blocks.end(), run.blocks.begin(), run.blocks.end());
    }
    const std::scoped_lock lock(mutex_);
    steps_[rank].push_back(std::move(seen));
    changed_.notify_all();
  }

  void await(std::size_t step) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, patience, [&] {
      return std::ranges::all_of(steps_, [&](const auto& own) { return own.size() > step; });
    });
  }

  std::vector<seen_step> steps_of(int rank) {
    const std::scoped_lock lock(mutex_);
    return steps_[rank];
  }

private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::vector<seen_step>> steps_;
};

class team_member final : public async_model {
public:
  team_member(team_log& log, int rank)
      : async_model(limits.blocks, limits.block_tokens,
                    {.seed = static_cast<std::uint64_t>(rank), .most_looks = 5}),
        log_(log),
        rank_(rank) {}

  void submit(const batch& step) override {
    async_model::submit(step);
    log_.add(rank_, step);
  }

  std::vector<sampled_token> collect() override {
    log_.await(collected_++);
    return async_model::collect();
  }

private:
  team_log& log_;
  int rank_;
  std::size_t collected_ = 0;
};

/// Its steps wait for the test.
class hanging_model final : public async_model {
public:
  explicit hanging_model(std::latch& release)
      : async_model(limits.blocks, limits.block_tokens, {}), release_(release) {}

  void submit(const batch& step) override {
    release_.wait();
    async_model::submit(step);
  }

private:
  std::latch& release_;
};

std::unique_ptr<generation_service> start_team(team_log& log, int replicas, int ranks) {
  placed_model placed{.is_in_lockstep = replicas > 1};
  placed.replicas.resize(replicas);
  for (int rank = 0; rank < replicas * ranks; ++rank) {
    placed.replicas[rank / ranks].ranks.push_back(std::make_unique<team_member>(log, rank));
  }
  return start_runtime(letter_model(640), std::move(placed), limits);
}

/// Some of the requests are cancelled while they run.
void run_crowd(generation_service& service) {
  std::vector<reader> readers;
  readers.reserve(8);
  for (token_id i = 1; i <= 8; ++i) {
    readers.emplace_back(service, request_for(tokens(9 * i, i), i % 2 == 0 ? 400 : 10 * i));
  }
  for (token_id i = 1; i <= 8; i += 2) {
    CHECK(readers[i - 1].wait().generated == hashing_model::answer(tokens(9 * i, i), 10 * i, 3));
    readers[i].handle.reset();
    CHECK(readers[i].wait().failure.value().kind == error_kind::cancelled);
  }
}

}  // namespace

TEST_CASE("followers take exactly their leader's batches, whatever is cancelled") {
  team_log log(3);
  auto service = start_team(log, 1, 3);
  for (int round = 0; round < 3; ++round) {
    run_crowd(*service);
  }
  service.reset();
  CHECK(log.steps_of(1) == log.steps_of(0));
  CHECK(log.steps_of(2) == log.steps_of(0));
}

TEST_CASE("idle replicas of a team join each step with no rows, and none steps without work") {
  team_log log(3);
  auto service = start_team(log, 3, 1);
  ask(*service, {1, 2}, 1);
  ask(*service, {3, 4, 5}, 1);
  service.reset();
  const auto sizes = [&](int rank) {
    std::vector<std::pair<int, int>> found;
    for (const seen_step& step : log.steps_of(rank)) {
      found.emplace_back(step.rows.size(), step.round_rows);
    }
    return found;
  };
  using rows_and_rounds = std::vector<std::pair<int, int>>;
  CHECK(sizes(0) == rows_and_rounds{{2, 2}, {0, 3}});
  CHECK(sizes(1) == rows_and_rounds{{0, 2}, {3, 3}});
  CHECK(sizes(2) == rows_and_rounds{{0, 2}, {0, 3}});
}

TEST_CASE("the replicas of a team take the same rounds, up to a stop in the middle of work") {
  const int ranks = GENERATE(1, 2);
  const int steps_before_stop = GENERATE(1, 4, 9);
  team_log log(2 * ranks);
  auto service = start_team(log, 2, ranks);
  run_crowd(*service);
  {
    const std::size_t done = log.steps_of(0).size();
    const reader busy = occupy(*service, {1});
    log.await(done + steps_before_stop);
  }
  service.reset();
  const std::vector<seen_step> first = log.steps_of(0);
  const std::vector<seen_step> second = log.steps_of(ranks);
  CHECK(log.steps_of(ranks - 1) == first);
  CHECK(log.steps_of(2 * ranks - 1) == second);
  CHECK(std::ranges::equal(first, second, [](const seen_step& a, const seen_step& b) {
    return a.round_rows == b.round_rows && a.only_decodes == b.only_decodes && a.round_rows > 0 &&
           a.round_rows >= std::max(std::ssize(a.rows), std::ssize(b.rows));
  }));
}

TEST_CASE("a leader that hangs costs its requests, and the server says so") {
  std::latch release(1);
  placed_model placed = placed_model::on_one_rank(std::make_unique<hanging_model>(release));
  placed.longest_step = std::chrono::milliseconds(10);
  const auto service = start_runtime(letter_model(640), std::move(placed), limits);
  for (int request = 0; request < 2; ++request) {
    CHECK_THAT(reader(*service, request_for({1})).wait().failure.value().message,
               mentions("a step has not ended"));
  }
  CHECK_THAT(service->fault(), mentions("a step has not ended"));
  release.count_down();
}

TEST_CASE("a follower that fails survives the steps that its leader has queued") {
  placed_model placed;
  for (const device_script& script :
       {device_script{.least_looks = 50, .most_looks = 50}, {.good_steps = 2}}) {
    placed.replicas.resize(1);
    placed.replicas[0].ranks.push_back(
        std::make_unique<async_model>(limits.blocks, limits.block_tokens, script));
  }
  // These two have no collectives, so the leader goes on.
  const auto service = start_runtime(letter_model(640), std::move(placed), limits);
  ask(*service, {1, 2}, 20);
}
