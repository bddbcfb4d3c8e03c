#include "engine/beam_search.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/assert.hpp"

namespace troupe {

beam_search::beam_search(const sequence_spec& first, double length_penalty, int top_logprobs)
    : first_(first.id),
      width_(first.beams),
      needed_alternatives_(first.beams + static_cast<int>(first.end_tokens.size())),
      most_rounds_(first.max_length - first.prompt_length),
      end_tokens_(first.end_tokens),
      length_penalty_(length_penalty),
      top_logprobs_(top_logprobs) {}

bool beam_search::can_use(const token_report& report) const {
  const std::vector<token_logprob>& top = report.token.top;
  return std::ssize(top) >= needed_alternatives_ &&
         std::isfinite(top[needed_alternatives_ - 1].logprob);
}

std::optional<beam_turn> beam_search::hear(token_report report) {
  TROUPE_ASSERT(!is_over_ && can_use(report));
  beams_.at(report.sequence.choice - first_.choice).alternatives = std::move(report.token.top);
  if (std::ranges::any_of(beams_, [](const beam& one) { return one.alternatives.empty(); })) {
    return std::nullopt;
  }
  const bool is_last_round = ++rounds_ == most_rounds_;
  std::vector<candidate> survivors;
  // An end counts only if it is among the best `width_` candidates, and it takes no beam's place.
  for (int rank = 0; const candidate& next : ranked_candidates()) {
    const bool ends = is_last_round || is_end(next.next.token);
    if (ends && rank < width_) {
      keep_ending(next);
    } else if (!ends && std::ssize(survivors) < width_) {
      survivors.push_back(next);
    }
    ++rank;
  }
  // With a positive length penalty a beam might still catch up, but transformers gives up here.
  is_over_ = is_last_round || (std::ssize(endings_) == width_ &&
                               score_of(survivors.front().logprob) <= endings_.back().score);
  return is_over_ ? std::nullopt : std::optional(go_on_with(survivors));
}

std::vector<beam_answer> beam_search::answers() const {
  std::vector<beam_answer> all;
  for (const ending& end : endings_) {
    beam_answer& answer = all.emplace_back();
    for (int index = end.last; index != no_node; index = nodes_[index].before) {
      answer.tokens.push_back(nodes_[index].token);
    }
    std::ranges::reverse(answer.tokens);
    answer.finish =
        is_end(answer.tokens.back().token) ? finish_reason::stop : finish_reason::length;
    answer.cumulative_logprob = end.logprob;
  }
  return all;
}

std::vector<beam_search::candidate> beam_search::ranked_candidates() const {
  std::vector<candidate> candidates;
  for (int parent = 0; parent < std::ssize(beams_); ++parent) {
    for (int index = 0; index < needed_alternatives_; ++index) {
      const token_logprob next = beams_[parent].alternatives[index];
      candidates.push_back({parent, next, beams_[parent].logprob + next.logprob});
    }
  }
  std::ranges::stable_sort(candidates, std::greater{}, &candidate::logprob);
  return candidates;
}

int beam_search::add_node(const candidate& chosen) {
  const beam& parent = beams_[chosen.parent];
  const auto top = parent.alternatives.begin();
  const auto kept = std::min<std::ptrdiff_t>(top_logprobs_, std::ssize(parent.alternatives));
  nodes_.push_back({parent.last, {chosen.next.token, chosen.next.logprob, {top, top + kept}}});
  return static_cast<int>(nodes_.size()) - 1;
}

void beam_search::keep_ending(const candidate& chosen) {
  const double score = score_of(chosen.logprob);
  const auto place = std::ranges::upper_bound(endings_, score, std::greater{}, &ending::score);
  if (place - endings_.begin() < width_) {
    endings_.insert(place, {add_node(chosen), chosen.logprob, score});
    endings_.resize(std::min<std::size_t>(endings_.size(), width_));
  }
}

/// A beam's best survivor stays in its sequence, which mostly has that very token already. The
/// others take over the sequences of beams that have none.
beam_turn beam_search::go_on_with(const std::vector<candidate>& survivors) {
  std::vector<const candidate*> places(width_);
  std::vector<const candidate*> forks;
  for (const candidate& next : survivors) {
    (places[next.parent] == nullptr ? places[next.parent] : forks.emplace_back()) = &next;
  }
  beam_turn turn{.first = first_};
  std::vector<beam> next_beams;
  auto fork = forks.begin();
  for (const candidate* place : places) {
    const candidate& next = place != nullptr ? *place : **fork++;
    turn.steps.push_back({next.parent, next.next.token});
    next_beams.push_back({add_node(next), next.logprob});
  }
  beams_ = std::move(next_beams);
  return turn;
}

/// The length counts the end token, and not the prompt.
double beam_search::score_of(double logprob) const {
  return logprob / std::pow(rounds_, length_penalty_);
}

bool beam_search::is_end(token_id token) const {
  return std::ranges::find(end_tokens_, token) != end_tokens_.end();
}

}  // namespace troupe
