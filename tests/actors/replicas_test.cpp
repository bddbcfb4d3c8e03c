#include <fmt/core.h>

#include <atomic>
#include <condition_variable>
#include <latch>
#include <set>

#include "actors/runtime.hpp"
#include "cache/tiers/host_tier.hpp"
#include "engine/adapter_registry.hpp"
#include "tests/actors/reader.hpp"
#include "tests/support/async_model.hpp"
#include "tests/support/letter_model.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace troupe;
using namespace troupe::test;
using tokens = std::vector<token_id>;

namespace {

constexpr scheduler_limits limits{.max_running = 3,
                                  .max_unfinished = 8,
                                  .max_step_tokens = 32,
                                  .block_tokens = 16,
                                  .blocks = 80,
                                  .always_plan_ahead = true};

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

struct adapter_tally {
  std::atomic<int> loaded = 0;  ///< On all ranks together.
  std::atomic<int> adapted_runs = 0;
  std::atomic<int> broken_rules = 0;
  std::atomic<int> full_rank = -1;  ///< It refuses to load.
};

class adapted_model final : public async_model {
public:
  adapted_model(adapter_tally& tally, int rank)
      : async_model(limits.blocks, limits.block_tokens, {.least_looks = 20, .most_looks = 20}),
        tally_(tally),
        rank_(rank) {}

  void submit(const batch& step) override {
    std::set<adapter_slot>& named = named_.emplace_back();
    for (const batch_run& run : step.runs) {
      if (run.adapter != no_adapter) {
        named.insert(run.adapter);
        ++tally_.adapted_runs;
        require(filled_.contains(run.adapter));
      }
    }
    async_model::submit(step);
  }

  std::vector<sampled_token> collect() override {
    named_.pop_front();
    return async_model::collect();
  }

  void load_adapter(adapter_slot slot, const adapter_weights& /*weights*/) override {
    if (tally_.full_rank == rank_) {
      throw error(failure_text);
    }
    require(filled_.insert(slot).second);
    ++tally_.loaded;
  }

  void unload_adapter(adapter_slot slot) override {
    require(filled_.erase(slot) == 1);
    require(std::ranges::none_of(named_, [&](const auto& named) { return named.contains(slot); }));
    --tally_.loaded;
  }

private:
  void require(bool holds) { tally_.broken_rules += static_cast<int>(!holds); }

  adapter_tally& tally_;
  int rank_;
  std::set<adapter_slot> filled_;
  std::deque<std::set<adapter_slot>> named_;  ///< By each open step.
};

/// Two replicas of two ranks, whose clients may load the adapter that this writes into `folder`.
std::unique_ptr<generation_service> start_adapted(adapter_tally& tally,
                                                  const scratch_folder& folder, bool in_lockstep) {
  std::string header =
      R"({"base_model.model.0.o.lora_A.weight":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]},)"
      R"("base_model.model.0.o.lora_B.weight":{"dtype":"F32","shape":[1,1],"data_offsets":[4,8]}})";
  header.insert(0, static_cast<char>(header.size()) + std::string(7, '\0'));
  folder.write(adapter_weights_name, header + std::string(8, '\0'));
  folder.write(adapter_config_name, R"({"r": 1})");
  const model_spec spec{
      .layers = 1,
      .hidden_size = 1,
      .heads = 1,
      .head_size = 1,
      .names = {.qkv = {{"q"}}, .attention_output = {{"o"}}, .up = {{"u"}}, .down = {{"d"}}}};
  placed_model placed{.is_in_lockstep = in_lockstep};
  placed.replicas.resize(2);
  for (int rank = 0; rank < 4; ++rank) {
    placed.replicas[rank / 2].ranks.push_back(std::make_unique<adapted_model>(tally, rank));
  }
  return start_runtime(letter_model(640), std::move(placed), limits, {},
                       {.spec = spec, .limits = {2, 1}, .most_named = 1, .folder = folder.path()});
}

std::unique_ptr<generation_service> start_team(team_log& log, int replicas, int ranks) {
  placed_model placed{.is_in_lockstep = replicas > 1};
  placed.replicas.resize(replicas);
  for (int rank = 0; rank < replicas * ranks; ++rank) {
    placed.replicas[rank / ranks].ranks.push_back(std::make_unique<team_member>(log, rank));
  }
  return start_runtime(letter_model(640), std::move(placed), limits);
}

std::unique_ptr<generation_service> start_pair(const device_script& first = {},
                                               reuse_setup reuse = {}) {
  placed_model placed;
  for (const device_script& script : {first, device_script{}}) {
    placed.replicas.emplace_back().ranks.push_back(
        std::make_unique<async_model>(limits.blocks, limits.block_tokens, script));
  }
  return start_runtime(letter_model(640), std::move(placed), limits, std::move(reuse));
}

generation_request request_for(tokens prompt, int max_tokens = 5) {
  return {.prompts = {std::move(prompt)}, .max_tokens = max_tokens};
}

/// Gives the cached tokens of a request that has to get its true answer.
int ask(generation_service& service, const tokens& prompt, int max_tokens = 5) {
  const auto heard = reader(service, request_for(prompt, max_tokens)).wait();
  CHECK(heard.generated == hashing_model::answer(prompt, max_tokens, 3));
  return heard.cached_tokens;
}

/// Stays unfinished, since nobody acknowledges its tokens.
reader occupy(generation_service& service, tokens prompt) {
  return {service, request_for(std::move(prompt), 400)};
}

bool becomes(const generation_service& service, const char* gauge, int engine, double value) {
  const std::string line =
      fmt::format("vllm:{}{{engine=\"{}\",model_name=\"letters\"}} {}\n", gauge, engine, value);
  return eventually([&] { return service.metrics().find(line) != std::string::npos; });
}

generation_request new_context(const std::string& id, tokens prompt, duration lifetime = {}) {
  generation_request request = request_for(std::move(prompt), 1);
  request.new_context = {id, lifetime};
  return request;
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

TEST_CASE("replicas share the requests, and each conversation returns to its cache") {
  const auto service = start_pair();
  {
    const reader first = occupy(*service, {1});
    const reader second = occupy(*service, {2});
    CHECK(becomes(*service, "num_requests_running", 0, 1));
    CHECK(becomes(*service, "num_requests_running", 1, 1));
  }
  for (token_id i = 3; i <= 6; ++i) {
    CHECK(ask(*service, tokens(40, i)) == 0);
  }
  for (const token_id i : {3, 5, 5, 6, 4}) {
    CHECK(ask(*service, tokens(50, i)) >= 40);
  }
}

TEST_CASE("a request is refused only when every replica's queue is full") {
  const auto service = start_pair();
  generation_request list = request_for({}, 400);
  list.prompts.assign(limits.max_unfinished, tokens(40, 1));
  reader first(*service, list);
  const reader second(*service, list);
  CHECK(eventually([&] {
    return service->metrics().find("prompt_tokens_total{model_name=\"letters\"} 640") !=
           std::string::npos;
  }));
  CHECK(reader(*service, request_for({1})).wait().failure.value().kind == error_kind::queue_full);
  first.handle.reset();
  first.wait();
  for (int i = 0; i < 3; ++i) {
    ask(*service, tokens(40, 1));
  }
}

TEST_CASE("a replica that has failed is named and avoided, and the other goes on") {
  const auto service = start_pair({.good_steps = 0});
  CHECK(reader(*service, request_for(tokens(40, 1))).wait().failure.has_value());
  for (token_id i = 1; i <= 3; ++i) {
    ask(*service, tokens(40, i));
    CHECK(!reader(*service, new_context(std::to_string(i), tokens(20, i))).wait().failure);
  }
  CHECK_THAT(service->fault(), mentions("replica 0: ") && mentions(async_model::failure_text));
}

TEST_CASE("a block that one replica has saved serves another") {
  reuse_setup reuse;
  reuse.tiers.push_back(std::make_unique<host_tier>(1 << 20));
  const auto service = start_pair({}, std::move(reuse));
  ask(*service, tokens(33, 1));
  CHECK(becomes(*service, "kv_cache_usage_perc", 0, 0));
  // Its prefix is too small a part of it to draw it to the first replica.
  tokens longer(33, 1);
  longer.resize(300, 2);
  CHECK(ask(*service, longer) == 32);
  CHECK_THAT(service->metrics(),
             mentions("vllm:external_prefix_cache_hits_total{model_name=\"letters\"} 32"));
}

TEST_CASE("contexts fill all replicas, are found on each, and free their ids when they expire") {
  const auto service = start_pair();
  context_service& contexts = service->contexts();
  const auto make = [&](const std::string& id, token_id token, duration lifetime = {}) {
    return reader(*service, new_context(id, tokens(400, token), lifetime)).wait().failure;
  };
  CHECK(!make("brief", 1, std::chrono::milliseconds(1)));
  CHECK(eventually([&] { return contexts.list().empty(); }));
  // A replica has room for one of them.
  CHECK(!make("z", 2));
  CHECK(!make("brief", 3));
  CHECK(make("third", 4).value().kind == error_kind::context_length);
  CHECK(make("brief", 3).value().kind == error_kind::conflict);
  CHECK(contexts.list().at(0).id == "brief");
  CHECK(contexts.list().at(1).id == "z");
  CHECK_THROWS_WITH(contexts.fork("z", {"brief"}), mentions("already"));
  CHECK_THROWS_WITH(contexts.fork("none", {"brief"}), mentions("no context 'none'"));
  for (const auto& [id, token] : {std::pair{"brief", 3}, {"z", 2}}) {
    generation_request request = request_for({token});
    request.context = id;
    const auto heard = reader(*service, request).wait();
    CHECK(heard.generated == hashing_model::answer(tokens(401, token), 5, 3));
    CHECK(heard.cached_tokens == 400);
    CHECK(contexts.rewind(id, 7).tokens == 7);
    contexts.remove(id);
  }
  CHECK(contexts.list().empty());
}

TEST_CASE("of the calls that make one id at once, on whichever replicas, one succeeds") {
  const auto service = start_pair();
  context_service& contexts = service->contexts();
  for (const char* origin : {"left", "right"}) {
    REQUIRE(!reader(*service, new_context(origin, tokens(20, 1))).wait().failure);
  }
  const std::array<std::function<void()>, 3> calls{
      [&] { contexts.fork("left", {"new"}); }, [&] { contexts.fork("right", {"new"}); },
      [&] { contexts.import({"new"}, {.tokens = tokens(20, 2)}, 20, [](int, auto) {}); }};
  for (int round = 0; round < 30; ++round) {
    std::atomic<int> conflicts = 0;
    std::latch ready(calls.size() + 1);
    std::vector<std::jthread> callers;
    callers.reserve(calls.size());
    for (const auto& call : calls) {
      callers.emplace_back([&] {
        ready.arrive_and_wait();
        try {
          call();
        } catch (const error& failure) {
          conflicts += static_cast<int>(failure.info().kind == error_kind::conflict);
        }
      });
    }
    reader first(*service, new_context("new", tokens(20, 3)));
    reader second(*service, new_context("new", tokens(20, 4)));
    ready.arrive_and_wait();
    for (reader* maker : {&first, &second}) {
      const auto failure = maker->wait().failure;
      conflicts += static_cast<int>(failure && failure->kind == error_kind::conflict);
    }
    callers.clear();
    REQUIRE(conflicts == 4);
    REQUIRE(contexts.list().size() == 3);
    contexts.remove("new");
  }
}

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

TEST_CASE("all ranks load an adapter, or none") {
  adapter_tally tally;
  const scratch_folder folder;
  const auto service = start_adapted(tally, folder, false);
  for (int rank = 0; rank < 4; ++rank) {
    tally.full_rank = rank;
    CHECK_THAT(error_of([&] { service->load_adapter({"it", "."}); }),
               mentions(async_model::failure_text));
    CHECK(service->model().adapters->list().empty());
    CHECK(eventually([&] { return tally.loaded == 0; }));
  }
  tally.full_rank = -1;
  service->load_adapter({"it", "."});
  CHECK(tally.loaded == 4);
  CHECK(tally.broken_rules == 0);
}

TEST_CASE("an adapter's slot is emptied after its last request, and the steps that name it") {
  adapter_tally tally;
  const scratch_folder folder;
  const auto service = start_adapted(tally, folder, GENERATE(false, true));
  for (int round = 0; round < 10; ++round) {
    service->load_adapter({"it", "."});
    generation_request request = request_for({1, 2, 3}, 600);  // Past its credit, so it cannot end.
    request.adapter = service->model().adapters->find("it");
    tally.adapted_runs = 0;
    reader user(*service, std::move(request));
    service->unload_adapter("it");
    CHECK(eventually([&] { return tally.adapted_runs > 4; }));
    CHECK(tally.loaded == 4);
    user.handle->cancel();
    CHECK(eventually([&] { return tally.loaded == 0; }));
  }
  CHECK(tally.broken_rules == 0);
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
