#include "cli/model_options.hpp"

#include "cli/capacity.hpp"
#include "cli/command_line.hpp"
#include "cli/model_weighing.hpp"
#include "tests/cli/small_spec.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::test;
using words = std::vector<std::string>;

namespace {

constexpr std::int64_t mib = 1 << 20;

serve_options of_model(int index, words flags) {
  flags.insert(flags.begin(), {"serve", "org/a", "org/b"});
  return options_of_model(std::get<serve_options>(parse_command_line(flags)), index);
}

std::string refusal_of(const words& flags) {
  return error_of([&] { of_model(0, flags); });
}

/// The models' weights take 100 and 500 MiB.
capacity_planner planner_of(int index, const words& flags, device_room device) {
  const model_spec spec = small_spec();
  const std::vector<model_weight> all = {{100 * mib, 100 * mib}, {500 * mib, 500 * mib}};
  const memory_division division = divide_memory(all, index).on_host;
  const weight_load weights{number_type::bf16, static_cast<std::size_t>(division.own_weight_bytes)};
  return {of_model(index, flags).capacity, spec, rank_share(spec), weights, device, {}, division};
}

int cache_mib(const capacity& room) {
  return room.limits.blocks / 16;
}

}  // namespace

TEST_CASE("each model gets its name, its adapters and its part of the cache") {
  const words flags = {"--served-model-name",
                       "one",
                       "two",
                       "--kv-cache-memory-bytes",
                       "8M",
                       "--lora-modules",
                       "x=p",
                       R"({"name":"y","path":"q","base_model_name":"two"})",
                       R"({"name":"z","path":"r","base_model_name":"org/b"})"};
  const serve_options second = of_model(1, flags);
  CHECK(second.model.name == "org/b");
  CHECK(second.served_names == words{"two"});
  CHECK(second.capacity.kv_cache_memory_bytes == 4 * mib);
  CHECK(second.capacity.adapters.slots == 2);
  REQUIRE(of_model(0, flags).adapters.modules.size() == 1);
  CHECK(of_model(0, flags).adapters.modules.front().name == "x");
}

TEST_CASE("flags that describe one model are the first one's") {
  const words flags = {
      "--revision", "v2",      "--chat-template",      "t",
      "--runner",   "pooling", "--speculative-config", R"({"model": "org/draft"})"};
  const serve_options first = of_model(0, flags);
  CHECK(first.model.revision == "v2");
  CHECK(first.pooling.asks_to_pool());
  CHECK(flags_of_first_model(first).size() == 4);
  const serve_options second = of_model(1, flags);
  CHECK(flags_of_first_model(second).empty());
  CHECK(!second.model.is_asked_to_pool);
  CHECK(of_model(1, {"--speculative-config", R"({"method": "none"})"}).capacity.draft_tokens == 0);
}

TEST_CASE("names that do not tell the models apart are refused") {
  CHECK_THAT(refusal_of({"org/a"}), mentions("two models would be served as 'org/a'"));
  CHECK_THAT(refusal_of({"--served-model-name", "one"}), mentions("each of the 2 models"));
  CHECK_THAT(refusal_of({"--lora-modules", "org/b=x"}), mentions("own name"));
  CHECK_THAT(refusal_of({"--lora-modules", R"({"name":"y","path":"q","base_model_name":"c"})"}),
             mentions("none of the models"));
  CHECK_THAT(refusal_of(words(31, "org/c")), mentions("at most 32"));
}

TEST_CASE("on a GPU, the models get equal parts of what all weights leave") {
  // Of 1,000 MiB they may take 900, and a warm model takes 20 beside its weights.
  const auto first =
      planner_of(0, {}, {true, {1000 * mib, 1000 * mib}}).fit_measurement({880 * mib, 1000 * mib});
  const auto second =
      planner_of(1, {}, {true, {750 * mib, 1000 * mib}}).fit_measurement({230 * mib, 1000 * mib});
  CHECK(cache_mib(first) == 130);
  CHECK(cache_mib(second) == 130);
}

TEST_CASE("on a CPU, the caches together take half of what all weights leave") {
  const int first = cache_mib(planner_of(0, {}, {false, {1000 * mib, 1000 * mib}}).fit_estimate());
  const int second = cache_mib(planner_of(1, {}, {false, {900 * mib, 1000 * mib}}).fit_estimate());
  CHECK(first == second);
  CHECK(first + second <= 200);
  CHECK(first + second > 150);
}

TEST_CASE("a --max-model-len above a model's own leaves it its own") {
  const device_room host{false, {1000 * mib, 1000 * mib}};
  CHECK(planner_of(0, {"--max-model-len", "8K"}, host).fit_estimate().max_model_len == 4096);
  CHECK(planner_of(0, {"--max-model-len", "2K"}, host).fit_estimate().max_model_len == 2048);
}

TEST_CASE("memory is divided by the weights as each kind of device holds them") {
  const std::vector<model_weight> all = {{2, 1}, {20, 10}, {200, 100}};
  const auto [host, accelerator] = divide_memory(all, 1);
  CHECK(host.parts == 3);
  CHECK(host.own_weight_bytes == 20);
  CHECK(host.later_weight_bytes == 200);
  CHECK(host.all_weight_bytes == 222);
  CHECK(accelerator.own_weight_bytes == 10);
  CHECK(accelerator.all_weight_bytes == 111);
}
