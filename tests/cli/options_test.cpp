#include "cli/capacity.hpp"
#include "cli/command_line.hpp"
#include "cli/rank_plans.hpp"
#include "cli/server_values.hpp"
#include "cli/sizes.hpp"
#include "tests/cli/small_spec.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::test;
using words = std::vector<std::string>;

namespace {

serve_options parse(words flags) {
  flags.insert(flags.begin(), {"serve", "org/model"});
  return std::get<serve_options>(parse_command_line(flags));
}

std::string refusal_of(const words& flags) {
  return error_of([&] { parse(flags); });
}

constexpr std::int64_t mib = 1 << 20;

/// The weights take 100 MiB.
capacity_planner planner(const words& flags, device_room device) {
  const model_spec spec = small_spec();
  return {parse(flags).capacity, spec, rank_share(spec), {number_type::bf16, 100 * mib}, device};
}

capacity plan(const words& flags, std::size_t free_bytes = 1024 * mib) {
  return planner(flags, {false, {free_bytes, 4096 * mib}}).fit_estimate();
}

/// On a GPU of 1,024 MiB, of which the weights and the warm-up take 200.
std::int64_t gpu_cache_mib(const words& flags, std::size_t free_bytes = 1024 * mib) {
  const capacity room = planner(flags, {true, {free_bytes, 1024 * mib}})
                            .fit_measurement({free_bytes - 200 * mib, 1024 * mib});
  return room.limits.blocks / 16;
}

}  // namespace

TEST_CASE("sizes take vLLM's suffixes") {
  const auto size = [](const char* text) { return parse_size(text, "--size", 1024 * 1024 * mib); };
  CHECK(size("512") == 512);
  CHECK(size("8K") == 8192);
  CHECK(size("8k") == 8000);
  CHECK(size("1.5G") == 1536 * mib);
  CHECK(size("30MiB") == 30 * mib);
  for (const char* wrong : {"", "0", "-4", "1.5", "4X", "4 G", "nan", "2T"}) {
    CHECK_THAT(error_of([&] { size(wrong); }), mentions("--size is"));
  }
}

TEST_CASE("a vLLM command line is understood") {
  const serve_options options =
      parse({"--served-model-name", "a", "b", "--max_model_len=2K", "--dtype", "half",
             "--enforce-eager", "--allowed-origins", R"(["https://a.example", "http://[::1]"])"});
  CHECK(options.served_names == words{"a", "b"});
  CHECK(options.capacity.max_model_len == 2048);
  CHECK(options.capacity.dtype == number_type::f16);
  CHECK(options.idle_flags == words{"--enforce-eager"});
  CHECK(options.server.allowed_origins == words{"https://a.example", "http://[::1]"});
  CHECK(parse({}).served_names == words{"org/model"});
}

TEST_CASE("there is room for adapters only if there can be some") {
  CHECK(parse({"--enable-lora", "--max-loras", "4"}).capacity.adapters.slots == 0);
  CHECK(parse({"--max-loras", "1", "--lora-modules", "a=x", "b=y"}).capacity.adapters.slots == 2);
  CHECK(parse({"--max-loras", "256", "--lora-dir", "."}).capacity.adapters.slots == 256);
  CHECK_THAT(refusal_of({"--lora-modules", "x"}), mentions("NAME=PATH"));
  CHECK_THAT(refusal_of({"--lora-modules", R"({"name": "a"})"}), mentions("path"));
  CHECK_THAT(refusal_of({"--lora-modules", "a=x", "--lora-modules", "a=y"}), mentions("twice"));
  CHECK_THAT(refusal_of({"--lora-modules", "org/model=x"}), mentions("own name"));
  CHECK_THAT(refusal_of({"--lora-dir", "README.md"}), mentions("no folder"));
  CHECK_THAT(refusal_of({"--max-lora-rank", "513"}), mentions("1 to 512"));
}

TEST_CASE("a wrong flag is refused by name") {
  CHECK_THAT(refusal_of({"--no-such-flag", "x"}), mentions("'--no-such-flag'"));
  CHECK_THAT(refusal_of({"-tp=16", "-dp", "8"}), mentions("is 128, but may be at most 64"));
  CHECK_THAT(error_of([] { parse_command_line({"serve"}); }), mentions("no model"));
  CHECK_THAT(refusal_of({"--port", "70000"}), mentions("--port"));
  CHECK_THAT(refusal_of({"--threads", "0"}), mentions("--threads"));
  CHECK_THAT(refusal_of({"--block-size", "24"}), mentions("multiple of 16"));
  CHECK_THAT(refusal_of({"--kv-cache-dtype", "fp4"}), mentions("'fp4'"));
  CHECK_THAT(refusal_of({"--device", "tpu"}), mentions("auto, cpu or cuda"));
  for (const char* share : {"0", "1.01", "90%", "nan"}) {
    CHECK_THAT(refusal_of({"--gpu-memory-utilization", share}), mentions("at most 1"));
  }
  CHECK_THAT(refusal_of({"--api-key", ""}), mentions("--api-key"));
  CHECK_THAT(error_of([] { parse_command_line({}); }), mentions("troupe serve MODEL"));
}

TEST_CASE("speculation takes vLLM's keys") {
  const auto read = [](const char* text) {
    return parse({"--speculative-config", text}).speculation;
  };
  const speculation_options given =
      read(R"({"method": "draft_model", "model": "a/b", "revision": "v2", "quantization": "int8",
               "num_speculative_tokens": 5, "adaptive": false})");
  CHECK(given.method == draft_method::draft_model);
  CHECK(given.model.name == "a/b");
  CHECK(given.model.revision == "v2");
  CHECK(given.quantization == "int8");
  CHECK(given.most_tokens == 5);
  CHECK_FALSE(given.is_adaptive);
  CHECK(read(R"({"method": "deepseek_mtp"})").method == draft_method::mtp);
  CHECK(read(R"({"prompt_lookup_max": 4, "prompt_lookup_min": 2})").most_tokens == 32);
}

TEST_CASE("a wrong key of speculation is refused by name") {
  for (const auto& [text, cause] : {std::pair{R"({"method": "medusa"})", "'medusa'"},
                                    {R"({"disable_by_batch_size": 8})", "disable_by_batch_size"},
                                    {R"({"num_speculative_tokens": 0})", "num_speculative_tokens"},
                                    {R"({"num_speculative_tokens": 33})", "num_speculative_tokens"},
                                    {R"({"method": "eagle3"})", "is required"},
                                    {R"({"method": "ngram", "model": "a/b"})", "is only for"},
                                    {R"({"model": "a/b", "quantization": "int3"})", "'int3'"},
                                    {R"({"revision": "v2"})", "needs a model"},
                                    {R"({"model": "ngram"})", "names no model"},
                                    {"none", R"('{"method": "none"}')"},
                                    {"{", "--speculative-config"}}) {
    const words flags = {"--speculative-config", text};
    CHECK_THAT(refusal_of(flags), mentions(cause));
  }
}

TEST_CASE("a step has room for drafts, as far as its slots can have any") {
  const auto draft_rows = [](const words& flags) {
    return planner(flags, {false, {1024 * mib, 4096 * mib}}).shape().limits.draft_rows;
  };
  CHECK(draft_rows({}) == max_step_draft_tokens);
  CHECK(draft_rows({"--speculative-config", R"({"method": "none"})"}) == 0);
  CHECK(draft_rows(
            {"--max-num-seqs=2", "--speculative-config", R"({"num_speculative_tokens": 3})"}) == 6);
}

TEST_CASE("the last word on prefix caching wins") {
  const std::string on = "--enable-prefix-caching";
  const std::string off = "--no-enable-prefix-caching";
  CHECK(parse({}).shares_prefixes);
  CHECK_FALSE(parse({off}).shares_prefixes);
  CHECK_FALSE(parse({on, on, off}).shares_prefixes);
  CHECK(parse({off, off, on}).shares_prefixes);
  CHECK(parse({on, off}).idle_flags.empty());
}

TEST_CASE("each tier has its flags") {
  CHECK_FALSE(parse({}).tiers.any());
  const tier_options tiers = parse({"--kv-host-bytes", "1M", "--kv-disk-bytes", "2M", "--kv-disk",
                                    "kv", "--kv_store=redis://a_b", "--kv-store-bytes", "3M"})
                                 .tiers;
  CHECK(tiers.host_bytes == mib);
  CHECK(tiers.disk == "kv");
  CHECK(tiers.disk_bytes == 2 * mib);
  CHECK(tiers.store_url == "redis://a_b");
  CHECK(tiers.store_bytes == 3 * mib);
}

TEST_CASE("tier flags that could have no effect are refused") {
  CHECK_THAT(refusal_of({"--kv-disk-bytes", "1G"}), mentions("requires --kv-disk"));
  CHECK_THAT(refusal_of({"--kv-store-bytes", "1G"}), mentions("requires --kv-store"));
  CHECK_THAT(refusal_of({"--kv-disk", ""}), mentions("--kv-disk is empty"));
  CHECK_THAT(refusal_of({"--kv-store", ""}), mentions("--kv-store is empty"));
  for (const char* flag : {"--kv-host-bytes", "--kv-disk", "--kv-store"}) {
    CHECK_THAT(refusal_of({flag, "1", "--no-enable-prefix-caching"}), mentions("cannot go with"));
  }
}

TEST_CASE("the context shrinks to the cache, unless it was asked for") {
  CHECK(plan({}).max_model_len == 4096);
  CHECK(plan({"--kv-cache-memory-bytes", "4M"}).max_model_len == 1024);
  CHECK(plan({"--kv-cache-memory-bytes", "4M", "--dtype", "float32"}).max_model_len == 512);
  CHECK_THAT(error_of([] { plan({"--kv-cache-memory-bytes", "4M", "--max-model-len", "2048"}); }),
             mentions("holds 1024 tokens") && mentions("needs 8.0 MiB"));
  CHECK_THAT(error_of([] { plan({"--max-model-len", "4097"}); }), mentions("only 4096"));
}

TEST_CASE("too little memory is refused with the numbers") {
  CHECK_THAT(error_of([] { plan({}, 120 * mib); }), mentions("100 MiB") && mentions("120 MiB"));
  CHECK_THAT(error_of([] { plan({"--kv-cache-memory-bytes", "2G"}); }), mentions("2.0 GiB"));
}

TEST_CASE("a GPU's cache takes what the warm-up leaves of its share") {
  CHECK(gpu_cache_mib({"--gpu-memory-utilization", "0.5"}) == 512 - 200);
  CHECK(gpu_cache_mib({"--gpu-memory-utilization", "0.1", "--kv-cache-memory-bytes", "64M"}) == 64);
  // Another program holds the rest, and the driver is left 16 MiB.
  CHECK(gpu_cache_mib({}, 400 * mib) == 400 - 200 - 16);
  CHECK_THAT(error_of([] { gpu_cache_mib({"--gpu-memory-utilization", "0.125"}); }),
             mentions("--gpu-memory-utilization 0.125 allows 128 MiB") && mentions("200 MiB"));
}

TEST_CASE("a layout that cannot fit is refused with the nearest that can") {
  // 1 GiB of feed-forward weights, and little else.
  constexpr int inner = 1 << 14;
  const model_spec spec{.layers = 1,
                        .hidden_size = 1 << 13,
                        .heads = 8,
                        .kv_heads = 8,
                        .head_size = 16,
                        .feed_forward_size = inner,
                        .embedding_rows = 1024,
                        .max_positions = 64};
  weight_sources weights;
  auto& layer = weights.layers.emplace_back();
  layer.up.parts = {{.shape = {inner, spec.hidden_size}}};
  layer.down.parts = {{.shape = {spec.hidden_size, inner}}};
  const auto refusal_on = [&](const device_stock& devices, words flags) {
    flags.insert(flags.end(), {"--max-num-batched-tokens", "8"});
    return error_of([&] { plan_ranks(parse(flags), spec, weights, devices); });
  };
  const device_stock gpus{true, 4, {{500 * mib, 500 * mib}}};
  CHECK(refusal_on(gpus, {"-tp", "3"}).empty());
  const serve_options on_three = parse({"-tp", "3", "--max-num-batched-tokens", "8"});
  CHECK_THAT(error_of([&] { plan_ranks(on_three, spec, weights, gpus, 400 * mib); }),
             mentions("too little GPU memory"));
  CHECK_THAT(refusal_on(gpus, {}), mentions("too little GPU memory") &&
                                       mentions("; --tensor-parallel-size 3 would work"));
  CHECK_THAT(refusal_on(gpus, {"-tp", "8"}), mentions("; --tensor-parallel-size 4 would work"));
  CHECK_THAT(refusal_on({true, 2, gpus.memory}, {}), !mentions("would work"));
  CHECK_THAT(refusal_on({false, max_ranks, {{3000 * mib, 3000 * mib}}}, {"-dp", "4"}),
             mentions("; --tensor-parallel-size 1 --data-parallel-size 2 would work"));
}

TEST_CASE("a cache whose size is settled is not fitted to the free memory again") {
  model_spec spec = small_spec();
  spec.embedding_rows = 1024;
  spec.max_positions = 1 << 24;
  const serve_options options = parse({"--max-model-len", "16000000"});
  weight_sources weights;
  weights.layers.emplace_back().up.parts = {{.shape = {spec.feed_forward_size, spec.hidden_size}}};
  const device_stock host{false, 1, {{1024 * mib, 4096 * mib}}};
  CHECK_THAT(error_of([&] { plan_ranks(options, spec, weights, host); }),
             mentions("a KV cache of"));
  CHECK(plan_ranks(options, spec, weights, host, 0, {}, std::nullopt).size() == 1);
}

TEST_CASE("sliding layers lengthen the context, and never leave contexts less room") {
  const auto fit = [](std::vector<int> windows, const words& flags) {
    model_spec spec = small_spec();
    spec.max_positions = 65536;
    spec.windows = std::move(windows);
    return capacity_planner(parse(flags).capacity, spec, rank_share(spec), {number_type::bf16, mib},
                            {false, {1024 * mib, 4096 * mib}})
        .fit_estimate();
  };
  const std::vector<int> none(8, 0);
  const std::vector<int> all(8, 256);
  const std::vector<int> most = {256, 256, 256, 0, 256, 256, 256, 0};
  // Of 1,024 pages of two layers, 3 * (16 + 32 + 1) are for a window and a step.
  const words budget = {"--kv-cache-memory-bytes", "16M"};
  CHECK(fit(none, budget).max_model_len == 4096);
  CHECK(fit(most, budget).max_model_len == (1024 - 147) * 16);
  CHECK(fit(all, budget).max_model_len == 65536);
  CHECK(fit(all, budget).limits.blocks >= 65536 / 16 + 128);
  for (const char* length : {"200", "700", "2048", "3000", "4096"}) {
    const auto quota = [&](const std::vector<int>& windows) {
      const capacity room =
          fit(windows, {"--kv-cache-memory-bytes", "16M", "--max-model-len", length});
      return room.limits.context_blocks(room.max_model_len);
    };
    CAPTURE(length);
    CHECK(quota(most) >= quota(none));
    CHECK(quota(all) >= quota(most));
  }
}

TEST_CASE("steps are split on GPUs, or where the flags ask for it") {
  const auto split_row = [](const words& flags, bool on_gpus, step_round round) {
    return split_rule_of(parse(flags).parallel, on_gpus).extent_of(round.rows, 1, round).split_row;
  };
  CHECK(split_row({"-tp", "4"}, true, {513, false}) == 260);
  CHECK(split_row({"-tp", "4"}, true, {511, false}) == 0);
  CHECK(split_row({"-tp", "4"}, true, {32, true}) == 0);
  CHECK(split_row({"-tp", "4", "--enable-dbo"}, false, {32, true}) == 16);
  CHECK(split_row({"-tp", "4"}, false, {513, false}) == 0);
  CHECK(split_row({"-tp", "4", "--no-enable-dbo"}, true, {513, false}) == 0);
  CHECK(split_row({"-dp", "4", "--enable-dbo"}, true, {513, false}) == 0);
}

TEST_CASE("the prefill server's URL is taken with or without OpenAI's path") {
  CHECK(parse_prefill_url("http://reader:8000") == "http://reader:8000");
  CHECK(parse_prefill_url("http://[::1]:8000/v1/") == "http://[::1]:8000");
  CHECK(parse_prefill_url("HTTPS://reader/troupe/v1") == "https://reader/troupe");
  CHECK(parse_prefill_url("reader:8000") == "http://reader:8000");
  for (const char* bad : {"", "ftp://reader", "http://", "http://reader:port",
                          "http://reader?key=1", "http://reader#top", "http://a reader"}) {
    CAPTURE(bad);
    CHECK_THAT(error_of([&] { parse_prefill_url(bad); }), mentions("must look like"));
  }
}
