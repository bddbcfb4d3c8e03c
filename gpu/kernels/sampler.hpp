#pragma once

#include <cuda_runtime.h>

#include "base/tensor_view.hpp"
#include "gpu/kernels/step_view.hpp"

namespace troupe::gpu {

/// What the sampler keeps from step to step, for each slot and token.
struct slot_tables {
  int vocabulary = 0;
  float* biases = nullptr;
  /// Of the tokens before a row's own, which the sampler adds. But see `untallied_rows`.
  token_tally* tallies = nullptr;

  constexpr std::size_t offset(int slot) const {
    return static_cast<std::size_t>(slot) * vocabulary;
  }
};

struct logprob_report {
  float chosen = 0;
  float log_total = 0;
  int given_rank = 0;
  token_logprob top[max_top_logprobs];
};

struct sample_job {
  step_view step;
  tensor_view logits;
  int first_output;
  slot_tables slots;
  logprob_report* reports;  ///< By output.
};

/// Adds a few tokens to one slot's tallies.
struct tally_job {
  static constexpr int most_tokens = 64;

  slot_tables slots;
  int slot = 0;
  int count = 0;
  int prompt_tokens = 0;  ///< So many of them, from the first, are the prompt's.
  token_id tokens[most_tokens] = {};
};

void enqueue(cudaStream_t stream, const sample_job& job);
void enqueue(cudaStream_t stream, const tally_job& job);

}  // namespace troupe::gpu
