#include "tests/engine/simulated_client.hpp"

#include <optional>
#include <utility>

#include "tests/support/hashing_model.hpp"

namespace troupe::test {
namespace {

/// The answer that a beam's sequence ends with, when no scheduler or cache takes part.
std::vector<token_id> beam_answer_alone(sequence_spec spec) {
  const int rank = spec.sibling;
  spec.id = {};
  beam_search search(spec, 1, 0);
  for (std::vector beams(1, spec.tokens); !search.is_over();) {
    std::optional<beam_turn> turn;
    for (int index = 0; const std::vector<token_id>& tokens : beams) {
      turn = search.hear(
          {{.choice = index++},
           hashing_model::alternatives(tokens, spec.prompt_length, spec.sampling.top_logprobs)});
    }
    const auto parents = std::exchange(beams, {});
    for (const auto [parent, token] : turn.value_or(beam_turn{}).steps) {
      beams.emplace_back(parents[parent]).push_back(token);
    }
  }
  const std::vector<beam_answer> answers = search.answers();
  std::vector<token_id> tokens;
  for (const sampled_token& one : answers.at(rank).tokens) {
    tokens.push_back(one.token);
  }
  return tokens;
}

/// A prompt's pieces go to each of its choices, and only those with readouts wait for credit.
int most_unread(const simulated_client& one) {
  const int window = one.sequences[0].credit_rows;
  int most = window / 2;
  for (const sequence_spec& spec : one.sequences) {
    const sequence_spec& first = one.sequences[spec.first_sibling().choice];
    const bool is_scored = first.scoring.top_logprobs >= 0;
    const int pieces = first.scoring.readouts.any() ? window : spec.prompt_length;
    most += window + (is_scored ? pieces : 0);
  }
  return most;
}

void check_scores(simulated_client& one, const choice_delta& delta, simulation_report& report) {
  const sequence_spec& first = one.sequences.at(one.sequences[delta.choice].first_sibling().choice);
  std::vector<sampled_token>& scores = one.scores[delta.choice];
  if (delta.piece) {
    scores.insert(scores.end(), delta.piece->tokens.begin(), delta.piece->tokens.end());
  }
  if (delta.finish == finish_reason::none || first.scoring.top_logprobs < 0) {
    return;
  }
  std::vector<sampled_token> alone{{first.tokens[0]}};
  for (std::uint64_t cell = 0; alone.size() < first.tokens.size();) {
    cell = hashing_model::cell_for(alone.back().token, cell);
    alone.push_back(
        hashing_model::score(first.tokens[alone.size()], cell, first.scoring.readouts.any()));
  }
  expect(scores == alone, "a score differs from that of the request alone");
  report.scored_rows += first.unscored_rows;
}

}  // namespace

void simulated_client::read(const choice_delta& delta, simulation_report& report) {
  auto& tokens = received[delta.choice];
  if (delta.has_token()) {
    tokens.push_back(delta.token.token);
  }
  check_scores(*this, delta, report);
  if (delta.finish != finish_reason::none) {
    const sequence_spec& spec = sequences[delta.choice];
    const int count = static_cast<int>(tokens.size());
    // The KV of such a window comes from tokens that are gone.
    const bool may_differ = spec.window.dropped > 0 && report.lost_workers > 0;
    expect(may_differ || tokens == (spec.beams > 0 ? beam_answer_alone(spec)
                                                   : hashing_model::answer(
                                                         spec.tokens, count, spec.sampling.seed,
                                                         spec.window, spec.guide.bad_words)),
           "an answer differs from that of the request alone");
    expect(!spec.pooled.is_set ||
               delta.token.hidden_state.at(0) ==
                   static_cast<float>(hashing_model::answer(spec.tokens, 1, 0).front()),
           "a vector differs from that of the input alone");
    expect(has_answers == (count > 0), "max_tokens of 0 is not what ended an answer");
    report.beam_answers += static_cast<int>(spec.beams > 0);
  }
  endings += delta.summary.has_value();
  report.finished_streams += delta.summary.has_value();
  ++unread;
  expect(unread <= most_unread(*this), "unread output piles up");
}

}  // namespace troupe::test
