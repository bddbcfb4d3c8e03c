#include "engine/speculation/guess_record.hpp"

#include <algorithm>

namespace troupe {
namespace {

/// About the last 20 tries count, beside a presumption that weighs as much as 3.
constexpr float fading_per_try = 0.95F;
constexpr float presumed_tries = 3;
constexpr float presumed_rate = 0.7F;

/// A proposer that has given up makes no guess to learn from, so it has to forget why.
constexpr float fading_per_silence = 0.98F;

}  // namespace

void guess_record::tally::fade(float factor) {
  hits *= factor;
  tries *= factor;
}

void guess_record::tally::count(bool is_hit) {
  fade(fading_per_try);
  hits += is_hit ? 1 : 0;
  tries += 1;
}

float guess_record::tally::rate(float presumed) const {
  return (hits + presumed_tries * presumed) / (tries + presumed_tries);
}

void guess_record::begin(std::span<const token_id> sequence) {
  if (guesses_.empty()) {
    overall_.fade(fading_per_silence);
  }
  for (std::size_t index = 0; index < guesses_.size() && start_ + index < sequence.size();
       ++index) {
    const bool is_hit = guesses_[index].token == sequence[start_ + index];
    by_grade_[grades_[index]].count(is_hit);
    overall_.count(is_hit);
    if (!is_hit) {
      break;
    }
  }
  start_ = sequence.size();
  guesses_.clear();
  grades_.clear();
}

void guess_record::add(token_id token, float confidence) {
  // Grades are narrower near 1, where a small error is multiplied along a draft.
  const int grade =
      std::min(static_cast<int>(confidence * confidence * grade_count), grade_count - 1);
  guesses_.push_back({token, chance() * by_grade_[grade].rate(confidence)});
  grades_.push_back(grade);
}

float guess_record::next_chance() const {
  return chance() * overall_.rate(presumed_rate);
}

float guess_record::expected_tokens() const {
  float sum = 0;
  for (const draft_token& guess : guesses_) {
    sum += guess.chance;
  }
  return sum;
}

}  // namespace troupe
