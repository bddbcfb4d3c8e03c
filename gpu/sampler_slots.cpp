#include "gpu/sampler_slots.hpp"

#include <algorithm>

#include "gpu/output_chains.hpp"

namespace troupe::gpu {

sampler_slots::sampler_slots(cudaStream_t stream, const step_limits& limits)
    : stream_(stream),
      vocabulary_(limits.vocabulary),
      slots_(limits.slots),
      host_biases_(vocabulary_),
      host_tallies_(vocabulary_) {
  const std::size_t entries = slots_.size() * vocabulary_;
  biases_ = make_device_array<float>(entries, "the sampler");
  tallies_ = make_device_array<token_tally>(entries, "the sampler");
}

void sampler_slots::prepare(const batch& step, uploader& link) {
  for_each_chain(step.outputs, [&](std::span<const sample_request> chain) {
    if (const sample_request& first = chain.front(); first.given_token == no_token) {
      prepare_slot(first, step.positions[first.row], chain.size() > 1, link);
    }
  });
}

void sampler_slots::prepare_slot(const sample_request& request, int position, bool has_draft,
                                 uploader& link) {
  const sampling_params& params = *request.params;
  contents& held = slots_.at(request.slot);
  const bool is_new = held.generation != request.generation || request.generation == 0;
  if (is_new && !params.logit_bias.empty()) {
    std::ranges::fill(host_biases_, 0.0F);
    for (const auto& [token, bias] : params.logit_bias) {
      host_biases_.at(token) = bias;
    }
    link.upload<float>(biases_.get() + tables().offset(request.slot), host_biases_);
  }
  if (params.penalty != penalties{} && (is_new || held.tallied != position)) {
    const int missing = position - held.tallied;
    if (!is_new && held.awaits_draft && missing > 0 && missing <= tally_job::most_tokens) {
      add_tallies(request, held.tallied, missing);
    } else {
      send_tallies(request, position, link);
    }
  }
  held = {request.generation, has_draft ? position : position + 1, has_draft};
}

void sampler_slots::send_tallies(const sample_request& request, int position, uploader& link) {
  std::ranges::fill(host_tallies_, token_tally{});
  for (int earlier = 0; earlier < position; ++earlier) {
    if (const token_id token = request.earlier_tokens[earlier]; token < vocabulary_) {
      host_tallies_[token].add(earlier < request.prompt_length);
    }
  }
  link.upload<token_tally>(tallies_.get() + tables().offset(request.slot), host_tallies_);
}

void sampler_slots::add_tallies(const sample_request& request, int first_position,
                                int count) const {
  tally_job job{tables(), request.slot, count, request.prompt_length - first_position};
  std::ranges::copy(request.earlier_tokens.subspan(first_position, count), job.tokens);
  enqueue(stream_, job);
}

}  // namespace troupe::gpu
