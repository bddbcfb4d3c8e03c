#include <numeric>

#include "cache/cache_manager.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

using tokens = std::vector<token_id>;

constexpr int block_tokens = 16;
constexpr int step_tokens = 32;
/// A sequence starts with five parts.
constexpr layer_groups groups{.full = 1, .sliding = 3, .reach = 32};

tokens run_of(token_id first, int count) {
  tokens run(count);
  std::iota(run.begin(), run.end(), first);
  return run;
}

struct sliding_rig {
  int pages = 0;
  bool has_tiers = false;
  cache_manager cache{{.blocks = pages,
                       .block_tokens = block_tokens,
                       .context_blocks = 4,
                       .has_tiers = has_tiers,
                       .groups = groups,
                       .page_table = std::make_shared<page_table>(groups.count(), pages),
                       .pages = pages,
                       .step_tokens = step_tokens}};

  cache_effects claim(stream_id stream, const tokens& prompt, const std::string& context = {}) {
    return cache.carry_out({.claims = {{{stream}, {}, prompt, context}}});
  }

  /// Computes a prompt step by step, and gives the tokens that were cached.
  int read(stream_id stream, const tokens& prompt, const std::string& context = {}) {
    const int cached = claim(stream, prompt, context).news.ready.at(0).cached_tokens;
    for (int done = cached; done < std::ssize(prompt);) {
      done = std::min(done + step_tokens, static_cast<int>(prompt.size()));
      REQUIRE(cache.carry_out({.reaches = {{{stream}, done}}}).news.lack == shortage::none);
      cache.carry_out({.seals = {{{stream}, done}}});
    }
    return cached;
  }

  int serve(const tokens& prompt, const std::string& context = {}) {
    const int cached = read(stream_id{99}, prompt, context);
    cache.carry_out({.releases = {{{stream_id{99}}}}});
    return cached;
  }
};

TEST_CASE("a sequence fits in just the pages that are promised for it") {
  const auto pages = static_cast<int>(groups.pages_of_sequence(1600, step_tokens, block_tokens));
  CHECK(pages == 100 + 3 * 5);
  sliding_rig all{pages};
  all.read(stream_id{1}, run_of(0, 1600));
  CHECK(all.cache.used_pages() == 100 + 3 * 2);
  CHECK(sliding_rig{pages - 1}.claim(stream_id{1}, run_of(0, 1600)).news.lack == shortage::lasting);
}

TEST_CASE("short sequences can take all the pages, as if no layer slid") {
  sliding_rig all{40};
  all.read(stream_id{1}, run_of(0, 16));
  for (int blocks = 1; blocks < 10; ++blocks) {
    REQUIRE(all.cache.carry_out({.growth = {{stream_id{1}}}}).news.lack == shortage::none);
  }
  CHECK(all.cache.used_pages() == 40);
}

TEST_CASE("parts that were left behind serve hits until their room is needed") {
  sliding_rig roomy{1000};
  roomy.serve(run_of(0, 800));
  CHECK(roomy.serve(run_of(0, 101)) == 100);

  sliding_rig tight{100};
  tight.serve(run_of(0, 800));
  CHECK(tight.serve(run_of(0, 810)) == 800);
  CHECK(tight.serve(run_of(0, 101)) == 0);
  // The blocks that were computed again have taken the bare ones' places.
  CHECK(tight.serve(run_of(0, 101)) == 100);
  CHECK(tight.serve(run_of(0, 820)) == 810);
  CHECK(tight.cache.is_at_rest());
}

TEST_CASE("a paused sequence's last window outlasts all that is idle") {
  sliding_rig all{100};
  all.read(stream_id{1}, run_of(0, 320));
  all.cache.carry_out({.releases = {{{stream_id{1}}, true}}});
  all.serve(run_of(1000, 800));
  CHECK(all.read(stream_id{1}, run_of(0, 321)) == 320);
}

TEST_CASE("a context's last block is found after a longer one has lost its part") {
  sliding_rig all{100};
  const sequence_id maker{stream_id{1}};
  all.read(maker.stream, run_of(0, 20));
  all.cache.carry_out(
      {.commits = {{maker, {"one"}, 0, {}, {run_of(0, 20)}}}, .releases = {{maker}}});
  CHECK(all.serve(run_of(0, 800), "one") == 20);
  CHECK(all.serve(run_of(0, 25), "one") == 20);
  CHECK(all.serve(run_of(0, 801), "one") == 800);
}

TEST_CASE("a load that cannot be whole at once comes in rounds") {
  sliding_rig all{80, true};
  cache_effects effects = all.claim(stream_id{1}, run_of(0, 801));
  int rounds = 0;
  for (; effects.news.ready.empty(); ++rounds) {
    const load_order order = effects.transfers.loads.at(0);
    effects = all.cache.finish_transfers(
        {.loads = {{order.ticket, static_cast<int>(order.blocks.size())}}});
  }
  CHECK(rounds > 5);
  CHECK(effects.news.ready.at(0).loaded_tokens == 800);
  CHECK(all.cache.used_parts() == 3);
}

}  // namespace
}  // namespace troupe::test
