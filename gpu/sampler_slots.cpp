#include "gpu/sampler_slots.hpp"

#include <algorithm>

namespace troupe::gpu {

sampler_slots::sampler_slots(const step_limits& limits)
    : vocabulary_(limits.vocabulary),
      slots_(limits.slots),
      host_biases_(vocabulary_),
      host_tallies_(vocabulary_) {
  const std::size_t entries = slots_.size() * vocabulary_;
  biases_ = make_device_array<float>(entries, "the sampler");
  tallies_ = make_device_array<token_tally>(entries, "the sampler");
}

void sampler_slots::prepare(const sample_request& request, int position, uploader& link) {
  if (request.given_token != no_token) {
    return;
  }
  const sampling_params& params = *request.params;
  contents& held = slots_.at(request.slot);
  const bool is_new = held.generation != request.generation || request.generation == 0;
  const std::size_t offset = tables().offset(request.slot);
  if (is_new && !params.logit_bias.empty()) {
    std::ranges::fill(host_biases_, 0.0F);
    for (const auto& [token, bias] : params.logit_bias) {
      host_biases_.at(token) = bias;
    }
    link.upload<float>(biases_.get() + offset, host_biases_);
  }
  if ((is_new || held.tallied != position) && params.penalty != penalties{}) {
    std::ranges::fill(host_tallies_, token_tally{});
    for (int earlier = 0; earlier < position; ++earlier) {
      if (const token_id token = request.earlier_tokens[earlier]; token < vocabulary_) {
        host_tallies_[token].add(earlier < request.prompt_length);
      }
    }
    link.upload<token_tally>(tallies_.get() + offset, host_tallies_);
  }
  held = {request.generation, position + 1};
}

}  // namespace troupe::gpu
