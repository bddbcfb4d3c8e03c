// What a step reports of its outputs, beside the tokens that it chooses.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "selftest/operation_checks.hpp"
#include "selftest/rig.hpp"

namespace troupe::selftest {
namespace {

struct scoring_case {
  int vocabulary = 0;
  table logits;
  std::vector<token_id> given;  ///< By row.
};

/// The tokens of the vocabulary, from the likeliest, and `given` among them even if it is padding.
std::vector<token_id> ranking(std::span<const float> logits, int vocabulary, token_id given) {
  std::vector<token_id> tokens(vocabulary);
  std::iota(tokens.begin(), tokens.end(), 0);
  tokens.insert(tokens.end(), given >= vocabulary ? 1 : 0, given);
  std::ranges::stable_sort(tokens, std::greater{}, [&](token_id token) { return logits[token]; });
  return tokens;
}

/// Smooth and tied rows, each with tokens from the top to the padding, and then unusable ones.
scoring_case rows_to_score(int vocabulary, int padding) {
  const int columns = vocabulary + padding;
  const table smooth = random_table(1, columns, 1, 6);
  table tied = smooth;
  for (float& logit : tied.values) {
    logit = std::min(std::round(logit - 4), 0.0F);  // With zeros of both signs at the top.
  }
  scoring_case rows{vocabulary};
  for (const table& row : {smooth, tied}) {
    const auto order = ranking(row.values, vocabulary, 0);
    for (const token_id token : {order[vocabulary / 9], order.back(), columns - 1}) {
      rows.logits.append(row);
      rows.given.push_back(token);
    }
  }
  for (const float unusable : {NAN, INFINITY}) {
    rows.logits.append(smooth);
    rows.logits.row(rows.logits.rows - 1)[vocabulary / 2] = unusable;
    rows.given.push_back(0);
  }
  return rows;
}

/// As one run of one slot, in two calls.
std::vector<sampled_token> score(examination& exam, const scoring_case& rows,
                                 const sampling_params& params) {
  const int count = rows.logits.rows;
  rig device(exam.device(), cacheless_limits(count, 1, count, rows.vocabulary));
  const tensor_view logits = device.input(rows.logits);
  batch step = single_run(count);
  for (int row = 0; row < count; ++row) {
    step.outputs.push_back({.row = row, .params = &params, .given_token = rows.given[row]});
  }
  return device.run(step, [&](step_extent) {
    device->sample(logits.slice(0, 3), 0);
    device->sample(logits.slice(3, count - 3), 3);
  });
}

/// Each row is a sequence whose mask allows its given token alone, or none if that is padding.
std::vector<sampled_token> force(examination& exam, const scoring_case& rows, int alternatives) {
  const int count = rows.logits.rows;
  rig device(exam.device(), cacheless_limits(count, count, 1, rows.vocabulary));
  const tensor_view logits = device.input(rows.logits);
  const sampling_params params{.temperature = 0, .top_logprobs = alternatives};
  std::vector masks(count, std::vector<std::uint32_t>(mask_words(rows.vocabulary)));
  batch step;
  for (int row = 0; row < count; ++row) {
    if (const token_id token = rows.given[row]; token < rows.vocabulary) {
      masks[row][token / 32] = 1U << (token % 32);
    }
    step.add_run(std::vector<token_id>(1), 0, unused_blocks(1));
    step.outputs.push_back({.row = row, .params = &params, .mask = masks[row], .slot = row});
  }
  return device.run(step, [&](step_extent) { device->sample(logits, 0); });
}

void compare_scores(examination& exam, const scoring_case& rows) {
  constexpr int alternatives = 2;
  exam.begin_case(fmt::format("a vocabulary of {}", rows.vocabulary));
  const auto scored = score(exam, rows, {.logit_bias = {{0, 9}}, .top_logprobs = alternatives});
  const auto bare = score(exam, rows, {});
  const auto forced = force(exam, rows, alternatives);
  for (int row = 0; row < rows.logits.rows; ++row) {
    const token_id given = rows.given[row];
    const std::span logits = rows.logits.row(row);
    exam.begin_case(fmt::format("token {} of {} in row {}", given, rows.vocabulary, row));
    const bool is_usable = std::ranges::all_of(logits, [](float x) { return std::isfinite(x); });
    const sampled_token plain{.token = is_usable ? given : no_token};
    exam.expect(scored[row].token == plain.token && bare[row] == plain, "it has another token");
    if (!is_usable) {
      continue;
    }
    const auto order = ranking(logits, rows.vocabulary, given);
    const auto rank = std::ranges::find(order, given) - order.begin() + 1;
    exam.expect(scored[row].rank == rank,
                fmt::format("its rank is {} and not {}", scored[row].rank, rank));
    const float log_total = scored[row].log_total;
    exam.expect(std::abs(logits[given] - log_total - scored[row].logprob) <=
                    1e-4F * (1 + std::abs(log_total)),
                "its logit less the total's logarithm is not its log-probability");
    if (given < rows.vocabulary) {
      exam.expect(scored[row].logprob == forced[row].logprob && scored[row].top == forced[row].top,
                  "its log-probabilities are not those of sampling");
    }
  }
}

/// A row that is scored between two of a sequence must not count among that one's tokens.
void score_beside_penalties(examination& exam) {
  exam.begin_case("a slot with penalties");
  rig device(exam.device(), cacheless_limits(1, 1, 2, 3));
  const tensor_view logits = device.input({1, 3, {0, 2, 1}});
  const sampling_params params{.penalty = {.presence = 5}, .temperature = 0};
  const std::array<token_id, 1> earlier = {0};
  const auto token_after = [&](token_id input, int position, token_id given) {
    batch step;
    step.add_run({&input, 1}, position, unused_blocks(2));
    step.outputs.push_back({.params = &params,
                            .earlier_tokens = std::span(earlier).first(position),
                            .generation = 1,
                            .given_token = given});
    return device.run(step, [&](step_extent) { device->sample(logits, 0); }).at(0).token;
  };
  token_after(0, 0, no_token);
  token_after(1, 1, 2);
  exam.expect(token_after(0, 1, no_token) == 1, "a scored row has changed the tallies");
}

/// Steps in which every row is an output, whose logits are its token's row of a table.
class readout_rig {
public:
  static constexpr int slots = 3;
  static constexpr int most_rows = max_step_readouts + 1;

  readout_rig(examination& exam, number_type type)
      : exam_(exam),
        device_(exam.device(), cacheless_limits(most_rows, slots, most_rows, entries - 2)),
        hidden_(rounded(random_table(most_rows, 7, 2), type)),
        matrix_(device_->load_matrix(
            {.parts = {as_stored(table_, number_type::f32)}, .type = number_type::f32})),
        logits_room_(device_.output(most_rows, entries)),
        hidden_room_(device_.input(hidden_, type)) {
    for (float& value : hidden_.values) {
      value *= hidden_scale;
    }
  }

  void end_warm_up() { device_->end_warm_up(forward_); }

  /// With two steps open. Each names what its rows want; see `params_`.
  void play(const std::vector<std::vector<int>>& steps) {
    for (std::size_t step = 0; step <= steps.size(); ++step) {
      if (step < steps.size()) {
        submit(steps[step], static_cast<int>(step));
      }
      if (step > 0) {
        collect(steps[step - 1], static_cast<int>(step) - 1);
      }
    }
  }

private:
  static constexpr int entries = 11;
  static constexpr float hidden_scale = 6;

  static token_id token_at(int step, int row) { return (3 * step + row) % entries; }

  void submit(const std::vector<int>& wishes, int number) {
    const auto rows = static_cast<int>(wishes.size());
    batch step = rows > slots ? single_run(rows) : batch{};
    for (int row = 0; row < rows; ++row) {
      if (rows <= slots) {
        step.add_run(std::vector<token_id>(1), 0, unused_blocks(1));
      }
      step.tokens[row] = token_at(number, row);
      step.outputs.push_back({.row = row,
                              .params = &params_.at(wishes[row]),
                              .slot = row % slots,
                              .given_token = rows > slots ? 0 : no_token});
    }
    device_->submit(step, forward_);
  }

  void collect(const std::vector<int>& wishes, int number) {
    const std::vector<sampled_token> choices = device_->collect();
    for (int row = 0; row < std::ssize(wishes); ++row) {
      const row_readouts wanted = params_.at(wishes[row]).readouts;
      const auto compare = [&](const char* kind, const std::vector<float>& actual, bool is_wanted,
                               std::span<const float> whole) {
        exam_.expect(std::ranges::equal(actual, whole.first(is_wanted ? whole.size() : 0)),
                     fmt::format("output {} of step {} has other {}", row, number, kind));
      };
      compare("logits", choices.at(row).logits, wanted.logits, table_.row(token_at(number, row)));
      compare("hidden states", choices.at(row).hidden_state, wanted.hidden_state, hidden_.row(row));
    }
  }

  void run_part(step_extent extent) {
    if (extent.has_layers()) {
      device_->embed(logits_room_.slice(0, extent.rows), *matrix_, {});
    }
    if (!extent.has_choice()) {
      return;
    }
    const int half = divide_up(extent.outputs, 2);
    for (int first = 0; first < extent.outputs; first += half) {
      const tensor_view logits = logits_room_.slice(first, std::min(half, extent.outputs - first));
      device_->sample(logits, first);
      device_->read_out(logits, {readout_kind::logits, first});
    }
    device_->read_out(hidden_room_.slice(0, extent.outputs),
                      {readout_kind::hidden_state, 0, hidden_scale});
  }

  examination& exam_;
  rig device_;
  table table_ = random_table(entries, entries, 1);
  table hidden_;
  std::unique_ptr<weight_matrix> matrix_;
  tensor_view logits_room_;
  tensor_view hidden_room_;
  std::array<sampling_params, 4> params_ = {sampling_params{.temperature = 0},
                                            {.temperature = 0, .readouts = {.logits = true}},
                                            {.temperature = 0, .readouts = {.hidden_state = true}},
                                            {.temperature = 0, .readouts = {true, true}}};
  forward_pass forward_ = [this](step_extent extent) { run_part(extent); };
};

}  // namespace

void check_score(examination& exam) {
  compare_scores(exam, rows_to_score(1, 0));
  compare_scores(exam, rows_to_score(exam.is_full() ? 151'665 : 700, 3));
  score_beside_penalties(exam);
}

void check_read_out(examination& exam) {
  std::vector<int> fullest(readout_rig::most_rows, 3);
  fullest[1] = 0;
  for (const number_type type : {number_type::bf16, number_type::f32}) {
    readout_rig device(exam, type);
    exam.begin_case(fmt::format("{}, in the warm-up", name_of(type)));
    device.play({{1, 0, 2}, {3}});
    device.end_warm_up();
    exam.begin_case(fmt::format("{}, after the warm-up", name_of(type)));
    device.play({{0, 0, 0}, {2, 1, 3}, {0, 3}, {0}});
    if (type == number_type::bf16) {
      device.play({{3}, fullest, {3}});
    }
  }
}

}  // namespace troupe::selftest
