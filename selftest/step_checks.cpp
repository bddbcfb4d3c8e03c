#include <fmt/core.h>

#include <algorithm>

#include "selftest/operation_checks.hpp"
#include "selftest/script.hpp"
#include "selftest/tiny_model.hpp"

namespace troupe::selftest {
namespace {

/// Enough for a decode step that a backend treats as a large product.
constexpr int sequence_count = 19;
constexpr int blocks_per_sequence = 2;
constexpr int block_count = sequence_count * blocks_per_sequence;

/// Each `round` has other blocks and generations, so that it cannot live on what the last one left.
script conversation(int round) {
  script plot;
  for (int slot = 0; slot < sequence_count; ++slot) {
    const block_id first_block = (slot + round) % sequence_count;
    plot.sequences.push_back(
        {.params = {.penalty = {.frequency = slot % 2 == 0 ? 0.0F : 1.5F},
                    .temperature = slot == 0 ? 0.0F : 1.5F,
                    .top_p = 0.9F,
                    .seed = static_cast<std::uint64_t>(slot),
                    .top_logprobs = 2},
         .tokens = random_integers(blocks_per_sequence * kv_granularity, tiny.vocabulary, slot),
         .prompt_length = 2,
         .slot = slot,
         .generation = static_cast<std::uint64_t>(round) + 1,
         .blocks = {first_block, first_block + sequence_count}});
  }
  const std::vector<std::uint32_t> nothing(mask_words(tiny.vocabulary));
  const std::vector<std::uint32_t> even(nothing.size(), 0x55555555);
  const std::vector<std::uint32_t> odd(nothing.size(), 0xaaaaaaaa);
  plot.steps = {
      {{0, 3, false}},
      {{0, 10}, {1, 2}, {2, 3}, {3, 2}, {4, 2}},  // The largest.
      {{4, 1, true, odd}, {3}, {2, 1, true, even}, {1}, {0}},
      {{0}, {1, 1, true, nothing}, {3}},  // With no token to find, the next step takes token 0.
      {{1}, {0}, {3}},
      {{3, 1, false}},
      {{2, 4, true, odd}, {0, 1, true, even}, {4, 2, false}},
      {{0}},
      {{1}, {2}, {3}, {4}, {0}},
  };
  for (int sequence = 5; sequence < sequence_count; ++sequence) {
    plot.steps[1].push_back({sequence, 2});
    if (sequence > 6) {
      plot.steps.back().push_back({sequence});
    }
  }
  return plot;
}

std::vector<sampled_token> play_in_micro_batches(examination& exam, step_limits limits) {
  limits.split = {2, 2};
  rig device(exam.device(), limits);
  tiny_model model(device, limits, block_count);
  const forward_pass forward = [&](step_extent extent) { model.forward(extent); };
  device->end_warm_up(forward);
  return play(device, conversation(0), pace::overlapped,
              [&](int) -> const forward_pass& { return forward; });
}

void compare_rounds(examination& exam, number_type type) {
  step_limits limits = conversation(0).limits(tiny.vocabulary);
  limits.query_heads = tiny.group * tiny.kv_heads;
  limits.kv = {1, tiny.kv_heads, tiny.head_size, kv_granularity, type};
  const std::string split_case = fmt::format("{}, in micro-batches", name_of(type));
  exam.begin_case(split_case);
  const auto split = play_in_micro_batches(exam, limits);
  exam.begin_case(fmt::format("{}, one step at a time", name_of(type)));
  rig device(exam.device(), limits);
  tiny_model model(device, limits, block_count);
  const forward_pass forward = [&](step_extent extent) { model.forward(extent); };
  const auto play_round = [&](int round, pace timing) {
    return play(device, conversation(round), timing,
                [&](int) -> const forward_pass& { return forward; });
  };
  const auto expected = play_round(0, pace::one_by_one);
  exam.expect(std::ranges::count(expected, no_token, &sampled_token::token) == 1,
              "not just the wholly masked output is without a token");
  const auto compare = [&](const std::vector<sampled_token>& actual) {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      exam.expect(
          expected[i].token == no_token ? actual[i].token == no_token : actual[i] == expected[i],
          fmt::format("choice {} is not what it was one step at a time", i));
    }
  };
  exam.begin_case(fmt::format("{}, two open steps", name_of(type)));
  compare(play_round(1, pace::overlapped));
  exam.begin_case(fmt::format("{}, two open steps after the warm-up", name_of(type)));
  device->end_warm_up(forward);
  compare(play_round(2, pace::overlapped));
  exam.begin_case(fmt::format("{}, late masks", name_of(type)));
  compare(play_round(3, pace::late_masks));
  exam.begin_case(split_case);
  compare(split);
}

}  // namespace

void check_steps(examination& exam) {
  for (const number_type type : exam.step_types()) {
    compare_rounds(exam, type);
  }
}

}  // namespace troupe::selftest
