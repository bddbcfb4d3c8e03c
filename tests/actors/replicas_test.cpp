#include <fmt/core.h>

#include <atomic>
#include <latch>

#include "cache/tiers/host_tier.hpp"
#include "tests/actors/replica_fixture.hpp"

using namespace troupe;
using namespace troupe::test;

namespace {

std::unique_ptr<generation_service> start_pair(const device_script& first = {},
                                               reuse_setup reuse = {}) {
  placed_model placed;
  for (const device_script& script : {first, device_script{}}) {
    placed.replicas.emplace_back().ranks.push_back(
        std::make_unique<async_model>(limits.blocks, limits.block_tokens, script));
  }
  return start_runtime(letter_model(640), std::move(placed), limits, std::move(reuse));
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
