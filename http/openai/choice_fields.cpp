#include "http/openai/choice_fields.hpp"

#include <climits>

namespace troupe {
namespace {

constexpr int max_choices_per_prompt = 128;
constexpr std::size_t max_stop_sequences = 64;
constexpr std::size_t max_stop_sequence_tokens = 128;
/// Far past any use, and far from making a power of the length overflow.
constexpr double max_length_penalty = 10;

void read_beam_fields(const field& body, generation_request& request) {
  request.searches_beams = body["use_beam_search"].boolean().value_or(false);
  const field penalty = body["length_penalty"];
  request.length_penalty = penalty.number(-max_length_penalty, max_length_penalty).value_or(1);
  if (request.length_penalty != 1 && !request.searches_beams) {
    penalty.refuse("needs 'use_beam_search' to be true");
  }
}

}  // namespace

void read_choice_fields(const field& body, generation_request& request) {
  request.choices_per_prompt = body["n"].integer(1, max_choices_per_prompt).value_or(1);
  if (const field best_of = body["best_of"];
      best_of && best_of.integer(1, INT_MAX) != request.choices_per_prompt) {
    best_of.refuse("is supported only if it equals 'n'; leave it out");
  }
  read_beam_fields(body, request);
  for (const field& stop : body["stop_token_sequences"].items(max_stop_sequences)) {
    request.stop_token_sequences.push_back(stop.token_ids(max_stop_sequence_tokens));
    if (request.stop_token_sequences.back().empty()) {
      stop.refuse("must hold at least one token id");
    }
  }
  request.keeps_stop_text = body["include_stop_str_in_output"].boolean().value_or(false);
  read_truncation(body, request);
}

void read_truncation(const field& body, generation_request& request) {
  const field kept = body["truncate_prompt_tokens"];
  request.kept_prompt_tokens = kept.integer(as_many_as_fit, INT_MAX);
  if (request.kept_prompt_tokens == 0) {
    kept.refuse("must be at least 1, or -1 for as many as fit");
  }
}

void read_owner(const field& body, generation_request& request) {
  request.priority = body["priority"].integer(INT_MIN, INT_MAX).value_or(0);
  // Any value will do, since some clients number their users.
  if (const field user = body["user"]) {
    request.tenant = "user " + user.to_json();
  }
}

}  // namespace troupe
