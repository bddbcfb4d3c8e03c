#include "cpu/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/assert.hpp"

namespace troupe {
namespace {

template <class Iterator>
double total_weight(Iterator first, Iterator last) {
  return std::accumulate(first, last, 0.0,
                         [](double sum, const auto& entry) { return sum + entry.weight; });
}

}  // namespace

sampled_token sampler::sample(std::span<const float> logits, int vocabulary,
                              const sample_request& request, input_row input) {
  const sampling_params& params = *request.params;
  weights_.resize(logits.size());
  if (request.given_token != no_token) {
    return score(logits, vocabulary, request.given_token, params.top_logprobs);
  }
  sampled_token result{.token = choose(adjust(logits.first(vocabulary), request, input), params,
                                       {params.seed, input.position + 1})};
  if (result.token != no_token && params.top_logprobs >= 0) {
    add_logprobs(result, logits, vocabulary, params.top_logprobs);
  }
  return result;
}

sampled_token sampler::score(std::span<const float> logits, int vocabulary, token_id given,
                             int alternatives) {
  TROUPE_ASSERT(given >= 0 && given < std::ssize(logits));
  if (!std::isfinite(kernels_.maximum(logits.data(), static_cast<int>(logits.size())))) {
    return {};
  }
  sampled_token result{.token = given};
  if (alternatives >= 0) {
    add_logprobs(result, logits, vocabulary, alternatives);
    // Of equals, the lower ids stand before it.
    const auto border = logits.begin() + std::min(given, vocabulary);
    const float own = logits[given];
    result.rank = static_cast<int>(
        1 + std::count_if(logits.begin(), border, [own](float logit) { return logit >= own; }) +
        std::count_if(border, logits.begin() + vocabulary,
                      [own](float logit) { return logit > own; }));
  }
  return result;
}

std::span<const float> sampler::adjust(std::span<const float> logits, const sample_request& request,
                                       input_row input) {
  const sampling_params& params = *request.params;
  if (!params.adjusts_scores() && request.mask.empty()) {
    return logits;
  }
  adjusted_.assign(logits.begin(), logits.end());
  for (const auto& [token, bias] : params.logit_bias) {
    adjusted_[token] += bias;
  }
  if (params.penalty != penalties{}) {
    penalize(request, input);
  }
  for (token_id token = 0; !request.mask.empty() && token < std::ssize(logits); ++token) {
    if (!is_allowed(request.mask.data(), token)) {
      adjusted_[token] = -INFINITY;
    }
  }
  return adjusted_;
}

void sampler::penalize(const sample_request& request, input_row input) {
  tallies_.resize(adjusted_.size());
  const auto for_each_token = [&](auto action) {
    for (int position = 0; position <= input.position; ++position) {
      const token_id token =
          position < input.position ? request.earlier_tokens[position] : input.token;
      // A prompt may hold padding.
      if (token < std::ssize(tallies_)) {
        action(token, position);
      }
    }
  };
  for_each_token(
      [&](token_id token, int position) { tallies_[token].add(position < request.prompt_length); });
  for_each_token([&](token_id token, int /*position*/) {
    adjusted_[token] =
        request.params->penalty.apply(adjusted_[token], std::exchange(tallies_[token], {}));
  });
}

token_id sampler::choose(std::span<const float> scores, const sampling_params& params,
                         keyed_random random) {
  const int count = static_cast<int>(scores.size());
  const float best = kernels_.maximum(scores.data(), count);
  if (!std::isfinite(best)) {
    return no_token;
  }
  if (params.is_greedy()) {
    return static_cast<token_id>(std::ranges::find(scores, best) - scores.begin());
  }
  const auto weights = std::span(weights_).first(count);
  double sum =
      kernels_.exponentiate(weights.data(), scores.data(), count, best, 1 / params.temperature);
  if (params.min_p > 0) {
    std::ranges::replace_if(weights, [&](float weight) { return weight < params.min_p; }, 0);
    sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  }
  if (params.top_k > 0 && params.top_k < count) {
    keep_likeliest(weights, params.top_k);
    keep_nucleus(params.top_p * total_weight(candidates_.begin(), candidates_.end()));
    return draw(random);
  }
  const float least_weight = negligible_weight(params.top_p, static_cast<float>(sum), count);
  candidates_.clear();
  for (token_id token = 0; token < count; ++token) {
    if (weights[token] > least_weight) {
      candidates_.push_back({weights[token], token});
    }
  }
  if (params.top_p < 1) {
    keep_nucleus(params.top_p * sum);
  }
  return draw(random);
}

/// Leaves the `count` likeliest as the candidates, in order.
void sampler::keep_likeliest(std::span<const float> weights, int count) {
  candidates_.clear();
  for (token_id token = 0; count > 0 && token < std::ssize(weights); ++token) {
    const candidate next{weights[token], token};
    if (token >= count) {
      if (!(next < candidates_.front())) {
        continue;
      }
      std::pop_heap(candidates_.begin(), candidates_.end());
      candidates_.pop_back();
    }
    candidates_.push_back(next);
    std::push_heap(candidates_.begin(), candidates_.end());
  }
  std::sort_heap(candidates_.begin(), candidates_.end());
}

/// Keeps the fewest likeliest candidates that reach `mass`. Bisecting takes linear time, where a
/// sort would cost milliseconds at a high temperature.
void sampler::keep_nucleus(double mass) {
  auto kept_end = candidates_.begin();
  auto open_end = candidates_.end();
  while (open_end - kept_end > 1) {
    const auto middle = kept_end + (open_end - kept_end) / 2;
    std::nth_element(kept_end, middle, open_end);
    if (const double likelier = total_weight(kept_end, middle); likelier >= mass) {
      open_end = middle;
    } else {
      mass -= likelier;
      kept_end = middle;
    }
  }
  candidates_.erase(open_end, candidates_.end());
}

/// An exponential race: each candidate arrives after -log(uniform) / weight, and the first wins.
/// Unlike a walk along the cumulative sum, it does not depend on the candidates' order.
token_id sampler::draw(keyed_random random) const {
  token_id winner = no_token;
  double earliest = INFINITY;
  for (const auto& [weight, token] : candidates_) {
    const double uniform = random.uniform(token);
    // -log(u) is at least 1 - u, which spares nearly every logarithm.
    if (1 - uniform < earliest * weight && -std::log(uniform) < earliest * weight) {
      earliest = -std::log(uniform) / weight;
      winner = token;
    }
  }
  return winner;
}

void sampler::add_logprobs(sampled_token& result, std::span<const float> logits, int vocabulary,
                           int alternatives) {
  const int count = static_cast<int>(logits.size());
  const float best = kernels_.maximum(logits.data(), count);
  const float log_sum =
      std::log(kernels_.exponentiate(weights_.data(), logits.data(), count, best, 1));
  result.logprob = logits[result.token] - best - log_sum;
  result.log_total = best + log_sum;
  keep_likeliest(logits.first(vocabulary), alternatives);
  for (const auto& [logit, token] : candidates_) {
    result.top.push_back({token, logit - best - log_sum});
  }
}

}  // namespace troupe
