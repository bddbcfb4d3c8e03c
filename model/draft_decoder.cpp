#include "model/draft_decoder.hpp"

#include <utility>

#include "base/assert.hpp"

namespace troupe {

draft_decoder::draft_decoder(std::unique_ptr<backend> device, const model_spec& spec,
                             device_weights weights, const decoder_shape& shape,
                             const decoder& target, std::vector<token_id> target_tokens)
    : model_(std::move(device), spec, rank_share(spec), std::move(weights), shape),
      limits_{.rows = shape.limits.rows,
              .length = shape.limits.length,
              .block_tokens = shape.limits.kv.block_tokens,
              .is_head = spec.draft_head.has_value()},
      target_tokens_(std::move(target_tokens)) {
  TROUPE_ASSERT(!shape.limits.groups.slides());
  if (limits_.is_head) {
    model_.follow(target);
  }
}

void draft_decoder::open_cache(int blocks) {
  model_.open_cache(blocks, nullptr);
  limits_.blocks = blocks;
}

std::vector<sampled_token> draft_decoder::run(const batch& step, const state_source& states) {
  if (step.rows() == 0) {
    model_.copy_blocks(step.copies);
    return {};
  }
  if (limits_.is_head) {
    submit_to_head(step, states);
  } else {
    model_.submit(step);
  }
  std::vector<sampled_token> choices = model_.collect();
  for (sampled_token& choice : choices) {
    translate(choice);
  }
  return choices;
}

void draft_decoder::submit_to_head(const batch& step, const state_source& states) {
  TROUPE_ASSERT(states.rows.size() == step.runs.size());
  head_step_ = step;
  // The step picks its own states, which a replayed one could not. One layer has few launches.
  head_step_.agreed_round = step_round{.rows = step.rows(), .only_decodes = false};
  model_.submit_with(states, head_step_);
}

void draft_decoder::translate(sampled_token& choice) const {
  if (target_tokens_.empty() || choice.token == no_token) {
    return;
  }
  choice.token = target_tokens_.at(choice.token);
  for (token_logprob& alternative : choice.top) {
    alternative.token = target_tokens_.at(alternative.token);
  }
}

}  // namespace troupe
