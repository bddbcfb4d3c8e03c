#include "actors/stream_meter.hpp"

namespace troupe {

void stream_meter::observe(const stream_event& event, time_point now) {
  if (const auto* delta = std::get_if<choice_delta>(&event)) {
    observe_delta(*delta, now);
  } else if (const auto* accepted = std::get_if<stream_accepted>(&event)) {
    for (const auto& tokens : accepted->prompt_token_ids) {
      const bool is_first_sibling = choices_.size() % accepted->choices_per_prompt == 0;
      choices_.push_back({.prompt_tokens = is_first_sibling ? static_cast<int>(tokens.size()) : 0});
    }
  } else {
    metrics_.record_failure(std::get<error_info>(event).kind);
  }
}

void stream_meter::observe_delta(const choice_delta& delta, time_point now) {
  if (!delta.has_token() && delta.finish == finish_reason::none) {
    return;
  }
  choice& one = choices_.at(delta.choice);
  if (!delta.has_token()) {
    metrics_.record_prompt(one.prompt_tokens, now - arrival_);
  } else if (one.last_token) {
    metrics_.record_next_token(delta.cumulative_logprob ? std::nullopt
                                                        : std::optional(now - *one.last_token));
  } else {
    metrics_.record_first_token(one.prompt_tokens, now - arrival_);
  }
  one.last_token = now;
  if (delta.finish != finish_reason::none) {
    metrics_.record_finish(delta.finish);
  }
  if (delta.summary) {
    metrics_.record_summary(*delta.summary);
  }
}

}  // namespace troupe
