#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/ids.hpp"
#include "base/penalties.hpp"

namespace troupe {

constexpr int max_top_logprobs = 20;

/// Below this, dividing by the temperature could overflow, and the draw is greedy anyway.
constexpr float least_temperature = 1e-5F;

struct token_bias {
  token_id token = 0;
  float bias = 0;
};

/// What the host gets of an output, beside its token.
struct row_readouts {
  bool logits = false;
  bool hidden_state = false;

  bool any() const { return logits || hidden_state; }
  bool operator==(const row_readouts&) const = default;
};

/// So many of a step's outputs may have readouts.
constexpr int max_step_readouts = 64;

/// How a sequence picks its tokens. They apply in the order of the fields.
struct sampling_params {
  std::vector<token_bias> logit_bias;  ///< At most one for each token.
  penalties penalty;
  float temperature = 1;  ///< 0 takes the likeliest token.
  float min_p = 0;        ///< Drops the tokens below this share of the likeliest one's probability.
  int top_k = 0;          ///< 0 is no limit.
  float top_p = 1;
  std::uint64_t seed = 0;
  int top_logprobs = -1;  ///< How many alternatives to report; -1 reports no log-probabilities.
  row_readouts readouts;

  bool is_greedy() const { return temperature < least_temperature || top_k == 1 || top_p == 0; }
  bool adjusts_scores() const { return !logit_bias.empty() || penalty != penalties{}; }
};

/// All tokens up to this weight together hold less than the mass outside the nucleus.
constexpr float negligible_weight(float top_p, float total_weight, int vocabulary) {
  return (1 - top_p) * total_weight / static_cast<float>(2 * vocabulary);
}

/// A mask has a bit for each token of the vocabulary, from the lowest bit of its first word.
constexpr int mask_words(int vocabulary) {
  return (vocabulary + 31) / 32;
}

constexpr bool is_allowed(const std::uint32_t* mask, token_id token) {
  return ((mask[token / 32] >> (token % 32)) & 1) != 0;
}

/// What a checkpoint's generation_config.json recommends.
struct sampling_defaults {
  float temperature = 1;
  float top_p = 1;
  int top_k = 0;
  float min_p = 0;
  float repetition_penalty = 1;
};

/// Far past any use, and far from making a score overflow.
constexpr double least_repetition_penalty = 0.01;
constexpr double greatest_repetition_penalty = 100;

/// Stands for the token when the model's output holds no usable number.
constexpr token_id no_token = -1;

/// Asks for the token after one row of a batch. A run that checks a draft has one for each of its
/// rows, and the slot's next run may then begin at any of them, or right after the last.
struct sample_request {
  int row = 0;
  const sampling_params* params = nullptr;
  /// The sequence before the row's own token. Only penalties read it.
  std::span<const token_id> earlier_tokens;
  int prompt_length = 0;
  std::span<const std::uint32_t> mask;  ///< Empty allows every token.
  /// A backend may keep what it derives from `params` and the tokens under `slot`, for as long as
  /// `generation` stays the same. Generations start at 1.
  int slot = 0;
  std::uint64_t generation = 0;
  /// If there is one, it is scored instead of a token being chosen, and may be padding. Only
  /// `top_logprobs` and `readouts` count then, and the slot may have any number of such outputs.
  token_id given_token = no_token;
};

struct token_logprob {
  token_id token = 0;
  float logprob = 0;

  bool operator==(const token_logprob&) const = default;
};

/// Log-probabilities are the model's own, before bias, penalties, temperature and truncation.
struct sampled_token {
  token_id token = no_token;
  float logprob = 0;
  std::vector<token_logprob> top;  ///< The likeliest first.
  int rank = 0;  ///< Only of a given token with log-probabilities: its place in that order, from 1.
  std::vector<float> logits;        ///< With padding.
  std::vector<float> hidden_state;  ///< After the final norm.
  float log_total = 0;  ///< With log-probabilities: a logit less this is its log-probability.

  bool operator==(const sampled_token&) const = default;
};

}  // namespace troupe
