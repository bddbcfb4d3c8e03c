#include "engine/beam_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "base/error.hpp"

namespace troupe {
namespace {

/// A search sees only the model's own likeliest tokens, and keeps nothing but tokens for a beam.
void refuse_other_controls(const generation_request& request, const sequence_spec& sequence) {
  const guide_spec& guide = sequence.guide;
  const std::initializer_list<std::pair<const char*, bool>> controls = {
      {"logit_bias", !request.logit_bias.empty()},
      {"repetition_penalty", request.repetition_penalty.value_or(1) != 1},
      {"frequency_penalty", request.frequency_penalty != 0},
      {"presence_penalty", request.presence_penalty != 0},
      {"min_tokens", request.min_tokens > 0},
      {"allowed_token_ids", !request.allowed_token_ids.empty()},
      {"bad_words", !request.bad_words.empty()},
      {guide.constraint.param.c_str(), guide.is_constrained},
      {"stop", !request.stop.empty()},
      {"stop_token_sequences", !request.stop_token_sequences.empty()},
      {"append", sequence.is_kept},
      {"return_logits", request.scores.readouts.logits},
      {"return_hidden_states", request.scores.readouts.hidden_state},
  };
  if (request.max_tokens == 0) {
    throw error("with use_beam_search, 'max_tokens' must be at least 1", "max_tokens");
  }
  for (const auto& [param, is_used] : controls) {
    if (is_used) {
      throw error(fmt::format("'{}' cannot go with use_beam_search; leave one of them out", param),
                  param);
    }
  }
  if (guide.is_set()) {
    throw error(
        "a limit on reasoning, from 'thinking_token_budget' or 'reasoning_effort', cannot go with "
        "use_beam_search; leave one of them out",
        "thinking_token_budget");
  }
  if (sequence.window.is_set()) {
    throw error("a 'context' with a window cannot go with use_beam_search", "context");
  }
}

}  // namespace

void prepare_beams(const served_model& model, const generation_request& request,
                   sequence_spec& sequence) {
  if (!request.searches_beams) {
    return;
  }
  refuse_other_controls(request, sequence);
  std::vector<token_id>& ends = sequence.end_tokens;
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  // All of the next round's beams may come from one, whose likeliest tokens may be the ends.
  const int needed = request.choices_per_prompt + static_cast<int>(ends.size());
  if (const int most = std::min(max_top_logprobs, model.vocabulary); needed > most) {
    throw error(fmt::format("with use_beam_search, 'n' and the end tokens may be {} together, but "
                            "'n' is {} and the model and stop_token_ids give {} end tokens",
                            most, request.choices_per_prompt, ends.size()),
                "n");
  }
  sequence.beams = request.choices_per_prompt;
  sequence.sampling = {.temperature = 0,
                       .top_logprobs = std::max(needed, sequence.sampling.top_logprobs)};
}

}  // namespace troupe
