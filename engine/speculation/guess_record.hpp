#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/speculation/draft.hpp"

namespace troupe {

/// One proposer's latest guesses for one sequence, and how its earlier ones have fared. A guess is
/// compared with what comes even if no step has checked it, so learning goes on while drafts are
/// not worth their rows.
class guess_record {
public:
  /// Learns from how `sequence` has gone on, and begins new guesses at its end.
  void begin(std::span<const token_id> sequence);

  /// `confidence` is the proposer's own idea of its chance, should those before it be right.
  void add(token_id token, float confidence);

  std::span<const draft_token> guesses() const { return guesses_; }
  int size() const { return static_cast<int>(guesses_.size()); }

  /// That all guesses are right.
  float chance() const { return guesses_.empty() ? 1 : guesses_.back().chance; }
  /// The same, with one more that is yet to be made.
  float next_chance() const;
  float expected_tokens() const;

private:
  struct tally {
    float hits = 0;
    float tries = 0;

    void fade(float factor);
    void count(bool is_hit);
    float rate(float presumed) const;
  };

  static constexpr int grade_count = 6;

  std::size_t start_ = 0;
  std::vector<draft_token> guesses_;
  std::vector<int> grades_;  ///< Of each guess's confidence.
  std::array<tally, grade_count> by_grade_;
  tally overall_;
};

}  // namespace troupe
