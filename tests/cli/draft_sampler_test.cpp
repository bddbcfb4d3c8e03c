// Here, since it needs both the engine and a backend.

#include "engine/speculation/draft_sampler.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "cpu/sampler.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

float maximum(const float* values, int count) {
  return *std::max_element(values, values + count);
}

float exponentiate(float* out, const float* values, int count, float shift, float scale) {
  float sum = 0;
  for (int index = 0; index < count; ++index) {
    sum += out[index] = std::exp((values[index] - shift) * scale);
  }
  return sum;
}

TEST_CASE("a draft model with the target's scores picks the target's tokens") {
  constexpr int vocabulary = max_top_logprobs;
  std::mt19937 random(2);
  sampler target({maximum, exponentiate});
  int agreements = 0;
  constexpr int trials = 300;
  for (int trial = 0; trial < trials; ++trial) {
    std::vector<float> logits(vocabulary);
    std::ranges::generate(logits, [&] { return std::normal_distribution<float>(1, 2)(random); });
    const sequence_spec sequence{.tokens = {3, 4, 4},
                                 .prompt_length = 1,
                                 .sampling = {.logit_bias = {{5, 2}},
                                              .penalty = {1.5F, 0.5F, 0.5F},
                                              .temperature = static_cast<float>(trial % 3),
                                              .min_p = trial % 5 == 0 ? 0.2F : 0,
                                              .top_k = trial % 7,
                                              .top_p = trial % 2 == 0 ? 0.8F : 1,
                                              .seed = random(),
                                              .top_logprobs = vocabulary}};
    const draft_token guess{6, 1};
    const sampled_token chosen = target.sample(
        logits, vocabulary,
        {.params = &sequence.sampling, .earlier_tokens = sequence.tokens, .prompt_length = 1},
        {.token = guess.token, .position = 3});
    agreements += pick_as_target_would(chosen, sequence, {&guess, 1}).token == chosen.token ? 1 : 0;
  }
  CHECK(agreements == trials);
}

}  // namespace
}  // namespace troupe::test
