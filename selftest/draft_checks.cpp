// Runs that check drafts, against the same rows decoded one at a time.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>

#include "base/arithmetic.hpp"
#include "selftest/operation_checks.hpp"
#include "selftest/tiny_model.hpp"

namespace troupe::selftest {
namespace {

constexpr int slots = 4;
constexpr int blocks_per_slot = 3;
constexpr int prompt_length = 3;
/// A sequence goes round so many tokens. Their counts stay level, so one miscount changes a choice.
constexpr int cycle = 4;

struct planned_run {
  int slot = 0;
  int rows = 1;
  int kept = rows;     ///< The rows after these hold wrong guesses, and are abandoned.
  int outputs = rows;  ///< The last rows.
};

struct placed_run {
  int number = 0;  ///< Of the planned run that it is, or is a part of.
  int slot = 0;
  int first_position = 0;
  int first_choice = 0;          ///< A position.
  std::vector<token_id> tokens;  ///< The sequence, up to the run's end.
};

using story = std::vector<std::vector<placed_run>>;
/// By the run's number and the position.
using choice_map = std::map<std::pair<int, int>, sampled_token>;

story with_drafts() {
  const std::vector<std::vector<planned_run>> plan = {
      {{0, 3, 3, 1}, {1, 6, 4, 4}, {2, 3, 3, 1}, {3, 2, 2, 0}},
      {{0, 5, 2}, {1}, {2, 4}, {3, 4, 2}},  // The last begins in its prompt.
      {{0, 3, 1}},
      {{2}, {0}, {1, 1 + max_draft_tokens, 20}},  // The largest.
      {{1, 2}, {3, 5, 5, 0}, {0, 4, 3}},
      {{3, 3, 1}, {1}, {0, 2}, {2, 3, 2}},
      {{0}, {1}, {2}, {3}},
  };
  story steps;
  std::array<int, slots> positions{};
  int number = 0;
  for (const auto& runs : plan) {
    auto& step = steps.emplace_back();
    for (const planned_run& run : runs) {
      const int first = positions[run.slot];
      placed_run placed{number++, run.slot, first, first + run.rows - run.outputs};
      for (int position = 0; position < first + run.rows; ++position) {
        placed.tokens.push_back((position + run.slot + (position < first + run.kept ? 0 : 2)) %
                                cycle);
      }
      step.push_back(std::move(placed));
      positions[run.slot] += run.kept;
    }
  }
  return steps;
}

story row_by_row(const story& steps) {
  story singles;
  for (const auto& runs : steps) {
    const std::size_t first_step = singles.size();
    for (const placed_run& run : runs) {
      const std::size_t rows = run.tokens.size() - run.first_position;
      singles.resize(std::max(singles.size(), first_step + rows));
      for (std::size_t row = 0; row < rows; ++row) {
        placed_run& single = singles[first_step + row].emplace_back(run);
        single.first_position += static_cast<int>(row);
        single.tokens.resize(single.first_position + 1);
      }
    }
  }
  return singles;
}

sampling_params params_of(int slot) {
  sampling_params params{.temperature = slot % 3 == 0 ? 0.0F : 1.5F, .seed = 7, .top_logprobs = 2};
  if (slot != 2) {
    params.penalty = {.repetition = slot == 3 ? 1.01F : 1.0F, .frequency = 40};
    for (token_id token = 0; token < cycle; ++token) {
      params.logit_bias.push_back({token, 1000});
    }
  }
  return params;
}

step_limits limits_of(number_type type, split_rule split) {
  return {.rows = 3 + max_draft_tokens,
          .slots = slots,
          .length = blocks_per_slot * kv_granularity,
          .query_heads = tiny.group * tiny.kv_heads,
          .kv = {1, tiny.kv_heads, tiny.head_size, kv_granularity, type},
          .vocabulary = tiny.vocabulary,
          .split = split,
          .draft_rows = max_draft_tokens};
}

struct play_options {
  bool has_late_masks = false;
  bool forgets = false;  ///< Each step has a new generation, so the backend keeps no tallies.
};

class draft_rig {
public:
  draft_rig(examination& exam, const step_limits& limits)
      : device_(exam.device(), limits), model_(device_, limits, slots * blocks_per_slot) {}

  void end_warm_up() { device_->end_warm_up(forward_); }

  /// With two steps open, and in other blocks than the last time.
  choice_map play(const story& steps, play_options options = {}) {
    ++plays_;
    ++generation_;
    choice_map choices;
    std::deque<std::pair<int, int>> awaited;
    const auto collect = [&] {
      for (sampled_token& choice : device_->collect()) {
        choices[awaited.at(0)] = std::move(choice);
        awaited.pop_front();
      }
    };
    for (std::size_t step = 0; step < steps.size(); ++step) {
      generation_ += options.forgets ? 1 : 0;
      submit(batch_of(steps[step], awaited), options.has_late_masks);
      if (step > 0) {
        collect();
      }
    }
    collect();
    return choices;
  }

private:
  batch batch_of(const std::vector<placed_run>& runs, std::deque<std::pair<int, int>>& awaited) {
    batch step;
    for (const placed_run& run : runs) {
      const std::span tokens = run.tokens;
      const auto end = static_cast<int>(tokens.size());
      step.add_run(
          tokens.subspan(run.first_position), run.first_position,
          std::span(blocks_[(run.slot + plays_) % slots]).first(divide_up(end, kv_granularity)));
      for (int position = std::max(run.first_position, run.first_choice); position < end;
           ++position) {
        step.outputs.push_back({step.rows() - (end - position), &params_[run.slot],
                                tokens.first(position), prompt_length, mask_of(run.slot, position),
                                run.slot, generation_});
        awaited.emplace_back(run.number, position);
      }
    }
    return step;
  }

  std::span<const std::uint32_t> mask_of(int slot, int position) const {
    if (slot == 1 || slot == 2) {
      return position % 2 == 0 ? even_ : odd_;
    }
    return {};
  }

  void submit(batch step, bool has_late_masks) {
    step.has_late_masks = has_late_masks;
    if (!has_late_masks) {
      device_->submit(step, forward_);
      return;
    }
    batch unmasked = step;
    for (sample_request& request : unmasked.outputs) {
      request.mask = {};
    }
    device_->submit(unmasked, forward_);
    device_->choose(step, forward_);
  }

  rig device_;
  tiny_model model_;
  forward_pass forward_ = [this](step_extent extent) { model_.forward(extent); };
  std::array<sampling_params, slots> params_ = {params_of(0), params_of(1), params_of(2),
                                                params_of(3)};
  std::vector<std::vector<block_id>> blocks_ = {{0, 4, 8}, {1, 5, 9}, {2, 6, 10}, {3, 7, 11}};
  std::vector<std::uint32_t> even_ = std::vector(mask_words(tiny.vocabulary), 0x55555555U);
  std::vector<std::uint32_t> odd_ = std::vector(mask_words(tiny.vocabulary), 0xaaaaaaaaU);
  int plays_ = 0;
  std::uint64_t generation_ = 0;
};

void compare_drafts(examination& exam, number_type type) {
  const auto begin_case = [&](const char* name) {
    exam.begin_case(fmt::format("{}, {}", name_of(type), name));
  };
  const story steps = with_drafts();
  begin_case("one row at a time");
  draft_rig device(exam, limits_of(type, {}));
  const choice_map expected = device.play(row_by_row(steps), {.forgets = true});
  const auto compare = [&](const choice_map& actual) {
    for (const auto& [place, choice] : expected) {
      const auto found = actual.find(place);
      exam.expect(choice.token != no_token && found != actual.end() && found->second == choice,
                  fmt::format("position {} of run {} is not what it was one row at a time",
                              place.second, place.first));
    }
  };
  begin_case("in the warm-up");
  compare(device.play(steps));
  begin_case("after the warm-up");
  device.end_warm_up();
  compare(device.play(steps));
  begin_case("late masks");
  compare(device.play(steps, {.has_late_masks = true}));
  begin_case("in micro-batches");
  draft_rig halved(exam, limits_of(type, {2, 2}));
  halved.end_warm_up();
  compare(halved.play(steps));
}

}  // namespace

void check_drafts(examination& exam) {
  for (const number_type type : exam.step_types()) {
    compare_drafts(exam, type);
  }
}

}  // namespace troupe::selftest
