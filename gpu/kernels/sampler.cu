// The twin of cpu/sampler.cpp. A block takes one output, and works out scores as it reads them.

#include "base/keyed_random.hpp"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/ranking.cuh"
#include "gpu/kernels/sampler.hpp"

namespace troupe::gpu {
namespace {

/// Orders all floats, with NaN on top and both zeros alike.
__device__ rank rank_score(token_id token, float score) {
  constexpr std::uint32_t sign = 0x80000000;
  const std::uint32_t bits = __float_as_uint(score + 0.0F);
  const std::uint32_t order = (bits & sign) != 0 ? ~bits : bits | sign;
  return make_rank((bits & ~sign) > 0x7f800000 ? 0xffffffff : order, token);
}

/// Weights lie between 0 and 1, where the bits are in order as they are.
__device__ rank rank_weight(float weight, token_id token) {
  return make_rank(__float_as_uint(weight), token);
}

__device__ float weight_of(rank entry) {
  return __uint_as_float(order_of(entry));
}

constexpr float mass_unit = 0x1p-40F;

__device__ int output_index(const sample_job& job) {
  return job.first_output + block_index();
}

/// The rows of a draft's run, up to an output's own. Each output counts them for itself, since the
/// others read the slot's tallies meanwhile.
class draft_tallies {
public:
  __device__ draft_tallies(const step_view& step, const step_output& output)
      : rows_(step.rows + output.row + 1 - output.untallied_rows),
        count_(output.untallied_rows),
        prompt_length_(output.prompt_length) {
    for (int i = 0; i < count_; ++i) {
      filter_ |= filter_bit(rows_[i].token);
    }
  }

  __device__ token_tally added_to(token_tally tally, token_id token) const {
    const int count = (filter_ & filter_bit(token)) != 0 ? count_ : 0;
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      if (rows_[i].token == token) {
        tally.add(rows_[i].position < prompt_length_);
      }
    }
    return tally;
  }

private:
  /// A warp's tokens share a bit, so its lanes skip the search together.
  __device__ static std::uint32_t filter_bit(token_id token) {
    return 1U << (static_cast<unsigned>(token) / warp_threads % 32);
  }

  const step_row* rows_;
  int count_;
  int prompt_length_;
  std::uint32_t filter_ = 0;
};

/// The logits after the bias, the penalties and the mask.
class adjusted_scores {
public:
  __device__ adjusted_scores(const sample_job& job, const step_output& output)
      : biases_(output.has_bias ? job.slots.biases + job.slots.offset(output.slot) : nullptr),
        tallies_(output.has_penalty ? job.slots.tallies + job.slots.offset(output.slot) : nullptr),
        mask_(reinterpret_cast<const std::uint32_t*>(job.step.mask(output_index(job)))),
        penalty_(output.penalty),
        draft_(job.step, output) {}

  __device__ float operator()(token_id token, float score) const {
    if (biases_ != nullptr) {
      score += biases_[token];
    }
    if (tallies_ != nullptr) {
      score = penalty_.apply(score, draft_.added_to(tallies_[token], token));
    }
    return mask_ == nullptr || is_allowed(mask_, token) ? score : -INFINITY;
  }

private:
  const float* biases_;
  const token_tally* tallies_;
  const std::uint32_t* mask_;
  penalties penalty_;
  draft_tallies draft_;
};

template <class Candidates>
__device__ void truncate(Candidates& kept, const step_output& output, int vocabulary) {
  if (output.top_k > 0 && output.top_k < vocabulary) {
    kept.narrow_towards(output.top_k);
    kept.keep(output.top_k, [](rank) { return rank{1}; });
  }
  if (output.top_p < 1) {
    const auto mass = [](rank entry) { return static_cast<rank>(weight_of(entry) / mass_unit); };
    const rank total = kept.total(mass);
    const float least =
        negligible_weight(output.top_p, static_cast<float>(total) * mass_unit, vocabulary);
    kept.narrow(rank_weight(least, 0) + 1);
    const auto target = static_cast<rank>(ceil(output.top_p * static_cast<double>(total)));
    kept.keep(larger_of{}(target, rank{1}), mass);
  }
}

/// The exponential race. The likeliest token has weight 1 and sets the first time to beat.
template <class Candidates>
__device__ token_id draw(const Candidates& kept, keyed_random random, token_id likeliest) {
  token_id winner = likeliest;
  double earliest = -log(random.uniform(likeliest));
  kept.for_each([&](rank entry) {
    const double weight = weight_of(entry);
    const double uniform = random.uniform(token_of(entry));
    if (1 - uniform < earliest * weight) {
      const double time = -log(uniform) / weight;
      if (time < earliest || (time == earliest && token_of(entry) < winner)) {
        earliest = time;
        winner = token_of(entry);
      }
    }
  });
  const double first = reduce_block(earliest, smaller_of{});
  return reduce_block(earliest == first ? winner : INT32_MAX, smaller_of{});
}

__device__ token_id choose(const sample_job& job, const step_output& output) {
  const int vocabulary = job.slots.vocabulary;
  const float* logits = job.logits.row(block_index());
  const adjusted_scores scores(job, output);
  const auto by_score = [&](token_id token, float logit) {
    return rank_score(token, scores(token, logit));
  };
  const token_id likeliest = token_of(candidates(logits, vocabulary, by_score).best());
  const float best = scores(likeliest, logits[likeliest]);
  if (!(fabsf(best) < INFINITY)) {
    return no_token;
  }
  if (output.is_greedy) {
    return likeliest;
  }
  const float scale = 1 / output.temperature;
  candidates kept(logits, vocabulary, [&](token_id token, float logit) {
    const float weight = expf((scores(token, logit) - best) * scale);
    return rank_weight(weight < output.min_p ? 0 : weight, token);
  });
  truncate(kept, output, vocabulary);
  return draw(kept, {output.seed, job.step.rows[output.row].position + 1}, likeliest);
}

/// The row's first `count` tokens, as the model has scored them.
__device__ auto unadjusted(const sample_job& job, int count) {
  return candidates(job.logits.row(block_index()), count,
                    [](token_id token, float logit) { return rank_score(token, logit); });
}

/// With the padding. NaN if any is.
__device__ float best_logit(const sample_job& job) {
  return job.logits.row(block_index())[token_of(unadjusted(job, job.logits.columns).best())];
}

__device__ int rank_among_tokens(const sample_job& job, token_id given) {
  const rank own = rank_score(given, job.logits.row(block_index())[given]);
  const auto stands_before = [own](rank entry) { return rank{entry > own ? 1U : 0U}; };
  return 1 + static_cast<int>(unadjusted(job, job.slots.vocabulary).total(stands_before));
}

__device__ void report_logprobs(const sample_job& job, const step_output& output, token_id chosen,
                                logprob_report& report) {
  const float* logits = job.logits.row(block_index());
  const int alternatives = output.top_logprobs;
  const int given_rank = output.given_token != no_token ? rank_among_tokens(job, chosen) : 0;
  const float best = best_logit(job);
  float sum = 0;
  for_own_columns(
      job.logits.columns, [&](int i) { return logits[i]; },
      [&](int, float logit) { sum += expf(logit - best); });
  const float log_sum = logf(reduce_block(sum, sum_of{}));
  if (thread_index() == 0) {
    report.chosen = logits[chosen] - best - log_sum;
    report.log_total = best + log_sum;
    report.given_rank = given_rank;
  }
  auto listed = unadjusted(job, job.slots.vocabulary);
  if (alternatives > 0) {
    listed.narrow_towards(alternatives);
  }
  rank last = ~rank{0};
  for (int i = 0; i < alternatives; ++i) {
    last = listed.best(last);
    if (thread_index() == 0) {
      report.top[i] = {token_of(last), logits[token_of(last)] - best - log_sum};
    }
  }
}

__device__ void tally_own_token(const sample_job& job, const step_output& output) {
  const token_id token = job.step.token(output.row);
  // A prompt may hold padding.
  if (thread_index() == 0 && token < job.slots.vocabulary) {
    const bool is_in_prompt = job.step.rows[output.row].position < output.prompt_length;
    job.slots.tallies[job.slots.offset(output.slot) + token].add(is_in_prompt);
  }
  __syncthreads();
}

__global__ void __launch_bounds__(ranking_threads, 1) sample(sample_job job) {
  const int index = output_index(job);
  const step_output output = job.step.outputs[index];
  if (output.row == absent) {
    return;
  }
  if (output.has_penalty && output.untallied_rows == 0) {
    tally_own_token(job, output);
  }
  token_id chosen = output.given_token;
  if (chosen == no_token) {
    chosen = choose(job, output);
  } else if (!(fabsf(best_logit(job)) < INFINITY)) {
    chosen = no_token;
  }
  if (thread_index() == 0) {
    job.step.header->choices[index] = chosen;
  }
  if (chosen != no_token && output.top_logprobs >= 0) {
    report_logprobs(job, output, chosen, job.reports[index]);
  }
}

/// One thread, as the tokens may repeat.
__global__ void add_tallies(tally_job job) {
  token_tally* tallies = job.slots.tallies + job.slots.offset(job.slot);
  for (int i = 0; i < job.count; ++i) {
    if (job.tokens[i] < job.slots.vocabulary) {
      tallies[job.tokens[i]].add(i < job.prompt_tokens);
    }
  }
}

}  // namespace

void enqueue(cudaStream_t stream, const sample_job& job) {
  launch(sample, {dim3(job.logits.rows), ranking_threads, sizeof(ranking_memory)}, stream, job);
}

void enqueue(cudaStream_t stream, const tally_job& job) {
  launch(add_tallies, {dim3(1), 1}, stream, job);
}

}  // namespace troupe::gpu
