#include "actors/stream_meter.hpp"

#include <algorithm>

namespace troupe {

void stream_meter::observe(const stream_event& event, time_point now) {
  if (const auto* delta = std::get_if<choice_delta>(&event)) {
    observe_delta(*delta, now);
  } else if (const auto* accepted = std::get_if<stream_accepted>(&event)) {
    tally_.choices_per_prompt = accepted->choices_per_prompt;
    for (const auto& tokens : accepted->prompt_token_ids) {
      const bool is_first_sibling = choices_.size() % accepted->choices_per_prompt == 0;
      choices_.push_back({.prompt_tokens = is_first_sibling ? static_cast<int>(tokens.size()) : 0});
    }
  } else {
    metrics_.record_failure(std::get<error_info>(event).kind);
  }
}

void stream_meter::observe_limit(const sequence_spec& first) {
  tally_.max_tokens = first.max_length - first.prompt_length;
}

void stream_meter::observe_draft(const token_report& report) {
  if (report.sequence.choice >= std::ssize(choices_)) {
    return;
  }
  int& position = choices_[report.sequence.choice].draft_position;
  if (report.draft.checked_tokens > 0) {
    ++tally_.drafts;
    position = 0;
  }
  if (report.draft.is_accepted) {
    std::vector<int>& accepted = tally_.accepted_by_position;
    accepted.resize(std::max<std::size_t>(accepted.size(), position + 1));
    ++accepted[position++];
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
  one.answer_tokens += delta.has_token() ? 1 : 0;
  tally_.longest_answer_tokens = std::max(tally_.longest_answer_tokens, one.answer_tokens);
  if (delta.finish != finish_reason::none) {
    metrics_.record_finish(delta.finish);
  }
  if (delta.summary) {
    metrics_.record_summary(*delta.summary, tally_);
  }
}

}  // namespace troupe
