#pragma once

#include <climits>
#include <cstdint>
#include <memory>
#include <random>

#include "cache/cache_settings.hpp"
#include "engine/scheduler.hpp"
#include "tests/engine/simulation.hpp"
#include "tests/support/async_model.hpp"

namespace troupe::test {

/// The server that a seed makes for a simulation, and the random numbers for all that follows.
class scenario {
  std::mt19937_64 random_;  ///< First, since `limits` are drawn from it.

public:
  static constexpr int max_model_len = 528;
  static constexpr int block_tokens = 16;

  scenario(std::uint64_t seed, planted_bug planted, model_use purpose, draft_method drafts,
           worker_fate fate)
      : random_(seed),
        bug(planted),
        use(purpose),
        replaces_workers(fate == worker_fate::replaced),
        has_windows(seed % 4 == 3),
        has_rivals(seed % 3 != 0),
        has_keys(seed % 13 < 5),
        has_scores(seed % 5 < 2),
        speculation{drafts, 1 + static_cast<int>(seed % 11 * 3), seed % 7 < 3} {}

  std::uint64_t draw_seed() { return random_(); }

  int below(int limit) { return static_cast<int>(random_() % limit); }

  std::size_t most_clients() const { return has_windows ? 24 : 12; }

  bool slides() const { return use == model_use::generating_with_sliding_layers; }

  /// Of eight caches, one shares nothing and four have tiers. Three have a prefill server.
  cache_settings draw_cache() {
    const int kind = loses_blocks() ? 1 : below(8);
    cache_settings drawn{.blocks = limits.blocks,
                         .block_tokens = block_tokens,
                         .context_blocks = limits.blocks - max_model_len / block_tokens,
                         .shares_prefixes = kind != 0,
                         .has_tiers = kind >= 4,
                         .least_split_tokens = kind >= 3 && kind <= 5 ? 40 : 0};
    if (slides()) {
      drawn.context_blocks = limits.context_blocks(max_model_len);
      drawn.groups = limits.groups;
      drawn.page_table = std::make_shared<page_table>(limits.groups.count(), limits.blocks);
      drawn.pages = limits.pages();
      drawn.step_tokens = limits.max_step_tokens;
    }
    return drawn;
  }

  /// A quarter of the devices are done at once, and a quarter fail.
  device_script draw_script() {
    return {.seed = random_(),
            .most_looks = 3 * below(4),
            .failing_call = static_cast<model_call>(below(2) == 0 ? 0 : below(4)),
            .good_steps = !replaces_workers && below(4) == 0 ? below(200) : INT_MAX,
            .stays_broken = below(2) == 0};
  }

  planted_bug bug;
  model_use use;
  bool replaces_workers;
  /// They need a larger quota, which leaves the other sequences less to fight over.
  bool has_windows;
  bool has_rivals;  ///< Whether there are several tenants and priorities.
  bool has_keys;
  bool has_scores;
  speculation_settings speculation;
  /// The bugs that lose blocks get enough that a sequence still fits.
  scheduler_limits limits =
      with_drawn_groups({.max_running = 1 + below(6),
                         .max_unfinished = 6 + below(20),
                         .max_step_tokens = 6 + below(60),
                         .block_tokens = block_tokens,
                         .blocks = max_model_len / block_tokens +
                                   (loses_blocks() ? 500 : below(12)) + (has_windows ? 31 : 0),
                         .costs = {0.01, 0.2},
                         .always_plan_ahead = below(2) == 0,
                         .speculation = speculation,
                         .outlives_workers = replaces_workers});

private:
  bool loses_blocks() const {
    return bug == planted_bug::block_leased_twice || bug == planted_bug::block_never_returned;
  }

  /// A third of the models have no full layers. The cache is mostly too small for all the parts of
  /// the longest sequence.
  scheduler_limits with_drawn_groups(scheduler_limits drawn) {
    if (!slides()) {
      return drawn;
    }
    const int spare_blocks = (drawn.blocks - max_model_len / block_tokens) * (has_windows ? 2 : 1);
    const layer_groups groups{.full = below(3), .sliding = 1 + below(3), .reach = 1 + below(100)};
    drawn.groups = groups;
    drawn.page_count = static_cast<int>(
        groups.pages_of_sequence(max_model_len, drawn.max_step_tokens, block_tokens) +
        spare_blocks * groups.count());
    drawn.blocks =
        groups.full > 0 ? drawn.page_count / groups.full : drawn.blocks + spare_blocks + below(100);
    return drawn;
  }
};

}  // namespace troupe::test
