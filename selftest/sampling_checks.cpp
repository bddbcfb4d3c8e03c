#include <fmt/core.h>

#include <algorithm>

#include "selftest/operation_checks.hpp"
#include "selftest/rounding.hpp"
#include "selftest/sampling_cases.hpp"

namespace troupe::selftest {
namespace {

/// Every step samples in two calls, as one with more outputs than room for logits does.
std::vector<sampled_token> choices(const backend_factory& open, const sampling_case& draws,
                                   pace timing) {
  rig device(open, draws.plot.limits(draws.vocabulary));
  std::vector<forward_pass> passes;
  passes.reserve(draws.logits.size());
  for (const table& logits : draws.logits) {
    passes.emplace_back([&device, rows = device.input(logits)](step_extent) {
      const int first_part = rows.rows / 3;
      if (first_part > 0) {
        device->sample(rows.slice(0, first_part), 0);
      }
      device->sample(rows.slice(first_part, rows.rows - first_part), first_part);
    });
  }
  return play(device, draws.plot, timing,
              [&](int step) -> const forward_pass& { return passes[step]; });
}

/// The twin's choices with one setting at a time moved by as much as a sum of weights can be off.
/// If one of them differs, the draw or a cut-off is too close to call. Ties stay ties.
std::vector<std::vector<sampled_token>> close_calls(examination& exam, const sampling_case& draws) {
  const auto nudge = static_cast<float>(2 * sum_error(draws.vocabulary));
  std::vector<std::vector<sampled_token>> variants;
  for (const auto setting :
       {&sampling_params::temperature, &sampling_params::min_p, &sampling_params::top_p}) {
    for (const float factor : {1 - nudge, 1 + nudge}) {
      sampling_case nudged = draws;
      for (scripted_sequence& sequence : nudged.plot.sequences) {
        // A share of 1 is exact.
        if (float& value = sequence.params.*setting;
            value < 1 || setting == &sampling_params::temperature) {
          value *= factor;
        }
      }
      variants.push_back(choices(exam.twin(), nudged, pace::one_by_one));
    }
  }
  return variants;
}

/// The chosen token's, then the alternatives', and last `log_total`.
table logprobs_of(const sampled_token& choice) {
  table row{1, 2 + static_cast<int>(choice.top.size())};
  row.values[0] = choice.logprob;
  std::ranges::transform(choice.top, row.values.begin() + 1, &token_logprob::logprob);
  row.values.back() = choice.log_total;
  return row;
}

void compare_choice(examination& exam, const sampled_token& actual, const sampled_token& expected,
                    int vocabulary) {
  exam.expect(actual.token == expected.token,
              fmt::format("the token is {} and not {}", actual.token, expected.token));
  if (actual.token != expected.token || expected.token == no_token) {
    return;
  }
  const bool same_alternatives = std::ranges::equal(actual.top, expected.top, {},
                                                    &token_logprob::token, &token_logprob::token);
  exam.expect(same_alternatives, "the alternatives are other tokens");
  if (same_alternatives) {
    table bounds = logprobs_of(expected);
    for (float& bound : bounds.values) {
      // The logarithm of a sum, and then two subtractions on either side.
      bound = static_cast<float>(2 * sum_error(vocabulary) + 4 * FLT_EPSILON * std::abs(bound));
    }
    exam.expect_near(logprobs_of(actual), logprobs_of(expected), bounds);
  }
}

void compare_with_twin(examination& exam, const sampling_case& draws) {
  exam.begin_case(fmt::format("a vocabulary of {}", draws.vocabulary));
  const auto actual = choices(exam.device(), draws, pace::overlapped);
  const auto expected = choices(exam.twin(), draws, pace::one_by_one);
  const bool all_agree =
      std::ranges::equal(actual, expected, {}, &sampled_token::token, &sampled_token::token);
  const auto variants = all_agree ? decltype(close_calls(exam, draws)){} : close_calls(exam, draws);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    exam.begin_case(draws.names[i]);
    const auto match = std::ranges::find(variants, actual[i].token,
                                         [&](const auto& variant) { return variant[i].token; });
    compare_choice(exam, actual[i], match != variants.end() ? (*match)[i] : expected[i],
                   draws.vocabulary);
  }
}

constexpr int large_vocabulary = 151'665;

}  // namespace

void check_sample(examination& exam) {
  std::vector<std::pair<int, int>> sizes = {{1, 0}, {31, 1}, {513, 0}, {5000, 56}};
  if (exam.is_full()) {
    sizes.emplace_back(large_vocabulary, 271);
  }
  for (const auto& [vocabulary, padding] : sizes) {
    compare_with_twin(exam, assorted_draws(vocabulary, padding, 24));
    if (vocabulary > 1) {
      compare_with_twin(exam, draws_at_cutoffs(vocabulary));
    }
  }
}

void check_sample_penalties(examination& exam) {
  for (const int vocabulary : {31, exam.is_full() ? large_vocabulary : 1300}) {
    compare_with_twin(exam, penalized_sequences(vocabulary));
  }
}

void check_sample_invariance(examination& exam) {
  const int vocabulary = exam.is_full() ? large_vocabulary : 700;
  const sampling_case crowd = assorted_draws(vocabulary, 3, 72);
  const auto together = choices(exam.device(), crowd, pace::one_by_one);
  const auto alone = choices(exam.device(), assorted_draws(vocabulary, 3, 1), pace::one_by_one);
  for (std::size_t i = 0; i < alone.size(); ++i) {
    exam.begin_case(crowd.names[i]);
    const bool has_token = alone[i].token != no_token;
    exam.expect(has_token ? alone[i] == together[i] : together[i].token == no_token,
                "the choice or its log-probabilities depend on the batch");
  }
}

}  // namespace troupe::selftest
