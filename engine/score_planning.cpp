#include "engine/score_planning.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace troupe {
namespace {

/// They wait for no reader, so all of them may stand in memory at once.
constexpr std::int64_t max_prompt_logprobs = 1 << 22;

constexpr std::size_t max_echoed_bytes = 16 << 20;

const char* field_of(const row_readouts& readouts) {
  return readouts.logits ? "return_logits" : "return_hidden_states";
}

const char* scoring_field_of(const score_request& scores) {
  if (scores.prompt_logprobs) {
    return "prompt_logprobs";
  }
  return scores.loss ? "return_loss" : "echo";
}

int prompt_alternatives(const score_request& scores) {
  return std::max({scores.echoed_logprobs.value_or(-1), scores.prompt_logprobs.value_or(-1),
                   scores.loss ? 0 : -1});
}

void check_prompt_logprobs(const score_request& scores, std::span<const sequence_spec> choices) {
  std::int64_t count = 0;
  for (const sequence_spec& choice : choices) {
    count += std::int64_t{choice.prompt_length} * (1 + prompt_alternatives(scores));
  }
  if (scores.lists_logprobs() && count > max_prompt_logprobs) {
    throw error(fmt::format("the prompts' tokens and their alternatives make {} log-probabilities, "
                            "but a request may have {}; ask for fewer alternatives, or send fewer "
                            "prompts at a time",
                            count, max_prompt_logprobs),
                scoring_field_of(scores));
  }
}

void check_echo(const score_request& scores, std::size_t choices) {
  if (scores.echoed_message.size() * choices > max_echoed_bytes) {
    throw error(fmt::format("'echo' would repeat a message of {} bytes for {} choices, but a reply "
                            "may echo {} MiB; lower 'n'",
                            scores.echoed_message.size(), choices, max_echoed_bytes >> 20),
                "echo");
  }
}

/// An answer without a limit is mostly far shorter than it may be, so only its first row counts.
std::int64_t foreseen_rows(const generation_request& request, const sequence_spec& choice) {
  const bool has_limit = request.max_tokens || request.default_max_tokens;
  const int answer = has_limit ? choice.max_length - choice.prompt_length : 1;
  return request.scores.echoes ? choice.prompt_length - 1 + std::max(answer, 1) : answer;
}

/// Gives how many rows each choice may be ahead of the reader.
int check_readouts(const served_model& model, const generation_request& request,
                   std::span<const sequence_spec> choices) {
  const row_readouts& readouts = request.scores.readouts;
  const std::int64_t row_numbers = (readouts.logits ? model.embedding_rows : 0) +
                                   (readouts.hidden_state ? model.hidden_size : 0);
  const std::int64_t most_rows = max_readout_numbers / row_numbers;
  if (std::ssize(choices) > most_rows) {
    throw error(fmt::format("a row has {} numbers, so a request with '{}' may have {} choices, not "
                            "{}; send fewer prompts at a time, or lower 'n'",
                            row_numbers, field_of(readouts), most_rows, choices.size()),
                field_of(readouts));
  }
  std::int64_t rows = 0;
  for (const sequence_spec& choice : choices) {
    rows += foreseen_rows(request, choice);
  }
  if (!request.scores.is_streamed && rows > most_rows) {
    throw whole_reply_too_large(readouts, rows * row_numbers);
  }
  return static_cast<int>(
      std::min<std::int64_t>(most_rows / std::ssize(choices), credit_window_tokens));
}

void score_prompt(const score_request& scores, sequence_spec& choice) {
  if (choice.window.is_set()) {
    throw error(fmt::format("'{}' needs the prompt's rows, which a window cannot compute again; "
                            "send the tokens as a prompt",
                            scoring_field_of(scores)),
                scoring_field_of(scores));
  }
  // Its KV is computed anew, and must not mix with that of an imported context.
  if (!choice.scope.private_name.empty()) {
    choice.scope.private_name.clear();
    choice.scope.unowned_tokens = 0;  // Only the private name has kept them from other keys.
  }
  if (choice.sibling == 0) {
    choice.unscored_rows = choice.prompt_length - 1;
    choice.scoring = {.top_logprobs = prompt_alternatives(scores),
                      .readouts = scores.prompt_readouts()};
  }
}

/// It ends as any other does, with a token, which its stream drops. So the prompt's last row is
/// computed too, and that token needs no place in the context.
void do_without_answer(const score_request& scores, sequence_spec& choice) {
  choice.max_length = choice.prompt_length + 1;
  choice.sampling = {.temperature = 0, .readouts = scores.prompt_readouts()};
  choice.guide = {};
}

}  // namespace

void plan_scores(const served_model& model, const generation_request& request,
                 std::span<sequence_spec> choices) {
  const score_request& scores = request.scores;
  check_prompt_logprobs(scores, choices);
  check_echo(scores, choices.size());
  const int credit_rows =
      scores.readouts.any() ? check_readouts(model, request, choices) : credit_window_tokens;
  for (sequence_spec& choice : choices) {
    choice.credit_rows = credit_rows;
    choice.sampling.readouts = scores.readouts;
    if (scores.needs_prompt_rows()) {
      score_prompt(scores, choice);
    }
    if (request.max_tokens == 0) {
      do_without_answer(scores, choice);
    }
  }
}

error whole_reply_too_large(const row_readouts& readouts, std::int64_t numbers) {
  return error(fmt::format("'{}' would put {} numbers into the reply, but a whole reply may hold "
                           "{}; set 'stream' to true, or ask for fewer tokens",
                           field_of(readouts), numbers, max_readout_numbers),
               field_of(readouts));
}

}  // namespace troupe
