#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "cpu/cpu_backend.hpp"
#include "selftest/rig.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::selftest;

namespace {

using tokens = std::set<token_id>;

/// What comes before a choice.
struct context {
  std::vector<token_id> tokens = {0};
  int prompt_length = 1;
  std::vector<std::uint32_t> mask;
};

/// The best instruction set's sampler, on one row of logits.
class chooser {
public:
  explicit chooser(const std::vector<float>& logits, int padding = 0)
      : device_([] { return make_cpu_backend({}); },
                cacheless_limits(1, 1, 1 << 16, static_cast<int>(logits.size()) - padding)),
        logits_(device_.input({1, static_cast<int>(logits.size()), logits})) {}

  sampled_token choose(const sampling_params& params, const context& before = {}) {
    const std::span sequence = before.tokens;
    const int position = static_cast<int>(sequence.size()) - 1;
    batch step;
    step.add_run(sequence.last(1), position, unused_blocks(position + 1));
    step.outputs.push_back({0, &params, sequence.first(position), before.prompt_length, before.mask,
                            0, ++generation_});
    return device_.run(step, [&](step_extent) { device_->sample(logits_, 0); }).at(0);
  }

  sampled_token score(token_id given, const sampling_params& params) {
    batch step = single_run(1);
    step.outputs.push_back({.params = &params, .given_token = given});
    return device_.run(step, [&](step_extent) { device_->sample(logits_, 0); }).at(0);
  }

private:
  rig device_;
  tensor_view logits_;
  std::uint64_t generation_ = 0;
};

std::vector<float> logits_for(std::vector<float> probabilities) {
  for (float& value : probabilities) {
    value = std::log(value);
  }
  return probabilities;
}

const std::vector<float> odds = {0.1F, 0.4F, 0.05F, 0.25F, 0.2F};

tokens reachable(sampling_params params, const context& before = {}) {
  chooser sampler(logits_for(odds));
  tokens seen;
  for (params.seed = 0; params.seed < 400; ++params.seed) {
    seen.insert(sampler.choose(params, before).token);
  }
  return seen;
}

/// Whether token 0's `logit` ends up as `score`: it must beat a rival just below that, and lose to
/// one just above. Token 2 is there to fill sequences.
bool becomes(float logit, float score, sampling_params params, const context& before) {
  params.temperature = 0;
  const auto winner = [&](float rival) {
    return chooser({logit, rival, -1e9F}).choose(params, before).token;
  };
  return winner(score - 0.01F) == 0 && winner(score + 0.01F) == 1;
}

}  // namespace

TEST_CASE("draws follow the softmax at the temperature, over seeds and over positions") {
  constexpr int draws = 10'000;
  chooser sampler(logits_for(odds));
  for (const bool by_seed : {false, true}) {
    std::map<token_id, int> counts;
    context before{.tokens = std::vector<token_id>(by_seed ? 3 : 1)};
    for (int i = 0; i < draws; ++i) {
      ++counts[sampler.choose({.temperature = 0.5F, .seed = by_seed ? i : 7U}, before).token];
      before.tokens.resize(before.tokens.size() + (by_seed ? 0 : 1));
    }
    const auto chi_square_at = [&](double temperature) {
      double total = 0;
      for (const float chance : odds) {
        total += std::pow(chance, 1 / temperature);
      }
      double sum = 0;
      for (token_id token = 0; token < 5; ++token) {
        const double expected = draws * std::pow(odds[token], 1 / temperature) / total;
        sum += std::pow(counts[token] - expected, 2) / expected;
      }
      return sum;
    };
    constexpr double critical = 18.47;  // The 99.9th percentile at 4 degrees of freedom.
    CHECK(chi_square_at(0.5) < critical);
    CHECK(chi_square_at(0.55) > critical);
  }
}

TEST_CASE("top-k and top-p keep the likeliest tokens, and top-p counts within top-k") {
  CHECK(reachable({}) == tokens{0, 1, 2, 3, 4});
  CHECK(reachable({.temperature = 0}) == tokens{1});
  CHECK(reachable({.top_k = 2}) == tokens{1, 3});
  CHECK(reachable({.top_k = 99}) == tokens{0, 1, 2, 3, 4});
  CHECK(reachable({.top_p = 0}) == tokens{1});
  CHECK(reachable({.top_p = 0.39F}) == tokens{1});
  CHECK(reachable({.top_p = 0.66F}) == tokens{1, 3, 4});
  CHECK(reachable({.top_p = 0.9F}) == tokens{0, 1, 3, 4});
  CHECK(reachable({.top_k = 2, .top_p = 0.6F}) == tokens{1});
}

TEST_CASE("min-p is a share of the likeliest token, after the temperature and before top-p") {
  // The shares are 0.25, 1, 0.125, 0.625 and 0.5, and at a temperature of 0.5 their squares.
  CHECK(reachable({.min_p = 0.2F}) == tokens{0, 1, 3, 4});
  CHECK(reachable({.min_p = 0.3F}) == tokens{1, 3, 4});
  CHECK(reachable({.min_p = 1}) == tokens{1});
  CHECK(reachable({.temperature = 0.5F, .min_p = 0.3F}) == tokens{1, 3});
  CHECK(reachable({.min_p = 0.6F, .top_k = 4}) == tokens{1, 3});
  // Tokens 1 and 3 hold 0.65 of everything, but 0.76 of what min-p leaves.
  CHECK(reachable({.min_p = 0.3F, .top_p = 0.7F}) == tokens{1, 3});
}

TEST_CASE("a mask comes before every cut-off, and no bias overcomes it") {
  const context without_1_and_4{.mask = {0b01101}};
  CHECK(reachable({}, without_1_and_4) == tokens{0, 2, 3});
  CHECK(reachable({.temperature = 0}, without_1_and_4) == tokens{3});
  CHECK(reachable({.top_k = 2}, without_1_and_4) == tokens{0, 3});
  CHECK(reachable({.top_p = 0.6F}, without_1_and_4) == tokens{3});
  CHECK(reachable({.min_p = 0.3F}, without_1_and_4) == tokens{0, 3});
  CHECK(reachable({.logit_bias = {{1, 100}}}, without_1_and_4) == tokens{0, 2, 3});
  CHECK(reachable({}, {.mask = {0}}) == tokens{no_token});
  CHECK(chooser(std::vector<float>(70)).choose({}, {.mask = {0, 0, 0b100}}).token == 66);
}

TEST_CASE("the repetition penalty divides or multiplies once, also for the prompt's tokens") {
  const sampling_params params{.penalty = {.repetition = 2}};
  CHECK(becomes(3, 3, params, {{2, 2}, 1}));
  CHECK(becomes(3, 1.5F, params, {{0, 2}, 1}));
  CHECK(becomes(3, 1.5F, params, {{0, 0, 2, 0}, 1}));
  CHECK(becomes(-3, -6, params, {{2, 0}, 1}));
}

TEST_CASE("the frequency and presence penalties count only generated tokens, the last included") {
  const sampling_params frequency{.penalty = {.frequency = 0.5F}};
  const sampling_params presence{.penalty = {.presence = 0.75F}};
  CHECK(becomes(3, 3, frequency, {{0, 0}, 2}));
  CHECK(becomes(3, 1.5F, frequency, {{0, 0, 0, 2, 0, 0}, 2}));
  CHECK(becomes(3, 3, presence, {{0, 2}, 1}));
  CHECK(becomes(3, 2.25F, presence, {{2, 0, 0}, 1}));
  CHECK(becomes(3, 4, {.penalty = {.frequency = -0.5F}}, {{2, 0, 0}, 1}));
}

TEST_CASE("the bias comes first, then the repetition penalty, then the other two") {
  // (3 + 1) / 2 - 2 * 0.5 - 0.25
  CHECK(becomes(3, 0.75F, {.logit_bias = {{0, 1}}, .penalty = {2, 0.5F, 0.25F}}, {{2, 0, 0}, 1}));
}

TEST_CASE("a token's count stops at 32,767") {
  CHECK(
      becomes(0, -32.767F, {.penalty = {.frequency = 1e-3F}}, {std::vector<token_id>(40'000), 1}));
}

TEST_CASE("one request's penalties leave nothing behind for the next") {
  chooser sampler({2, 1.5F, 0});
  const sampling_params params{.penalty = {.presence = 1}, .temperature = 0};
  CHECK(sampler.choose(params, {{2, 0}, 1}).token == 1);
  CHECK(sampler.choose(params, {{2, 2}, 1}).token == 0);
}

TEST_CASE("log-probabilities are the model's own, whatever changes the choice") {
  const sampling_params params{
      .logit_bias = {{2, 100}}, .penalty = {2, 1, 1}, .temperature = 3, .top_logprobs = 2};
  const auto result = chooser(logits_for(odds)).choose(params, {{2, 2, 3}, 1, {0b11101}});
  CHECK(result.token == 2);
  CHECK(std::abs(result.logprob - std::log(0.05)) < 1e-6);
  REQUIRE(result.top.size() == 2);
  CHECK(result.top[0].token == 1);
  CHECK(result.top[1].token == 3);
  CHECK(std::abs(result.top[1].logprob - std::log(0.25)) < 1e-6);
}

TEST_CASE("padding counts in the softmax, but is neither chosen nor listed") {
  const auto result =
      chooser(logits_for({0.1F, 0.2F, 0.7F}), 1).choose({.temperature = 0, .top_logprobs = 5});
  CHECK(result.token == 1);
  CHECK(result.top.size() == 2);
  CHECK(std::abs(result.logprob - std::log(0.2)) < 1e-6);
}

TEST_CASE("a given token is scored by the model's own odds, whatever would change a choice") {
  const sampling_params params{
      .logit_bias = {{2, 100}}, .penalty = {2, 1, 1}, .temperature = 3, .top_logprobs = 1};
  chooser sampler(logits_for(odds));
  const std::vector ranks = {4, 1, 5, 2, 3};
  for (token_id token = 0; token < 5; ++token) {
    const sampled_token result = sampler.score(token, params);
    CHECK(result.token == token);
    CHECK(std::abs(result.logprob - std::log(odds[token])) < 1e-6);
    CHECK(result.rank == ranks[token]);
    CHECK(result.top.at(0).token == 1);
  }
  CHECK(sampler.score(3, {}) == sampled_token{.token = 3});
}

TEST_CASE("ties rank by id, and padding has a rank but takes none from a token") {
  chooser sampler(logits_for({0.1F, 0.2F, 0.1F, 0.5F, 0.1F}), 2);
  const auto rank_of = [&](token_id token) {
    return sampler.score(token, {.top_logprobs = 0}).rank;
  };
  CHECK(std::vector{rank_of(0), rank_of(1), rank_of(2), rank_of(3), rank_of(4)} ==
        std::vector{2, 1, 3, 1, 4});
  CHECK(std::abs(sampler.score(3, {.top_logprobs = 0}).logprob - std::log(0.5)) < 1e-6);
}

TEST_CASE("logits with a NaN, or without a finite best, give no token") {
  CHECK(chooser({1, NAN, 2}).choose({}).token == no_token);
  CHECK(chooser({1, NAN, 2}).score(0, {}).token == no_token);
  CHECK(chooser({1, INFINITY}).choose({.temperature = 0}).token == no_token);
  CHECK(chooser({-INFINITY, -INFINITY}).choose({}).token == no_token);
}
