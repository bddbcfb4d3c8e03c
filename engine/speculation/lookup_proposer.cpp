#include "engine/speculation/lookup_proposer.hpp"

#include <algorithm>

#include "engine/speculation/slot_states.hpp"
#include "engine/speculation/text_follower.hpp"

namespace troupe {
namespace {

// In matched tokens.
constexpr int evidence_of_nearness = 1;
constexpr int evidence_of_prediction = 3;
constexpr int most_evidence = 20;

/// A half after three tokens, and nine tenths after nine. It is only where learning starts.
float confidence_after(int matched_tokens) {
  const auto evidence = static_cast<float>(std::min(matched_tokens, most_evidence));
  return 1 - 9 / (9 + evidence * evidence);
}

class lookup_proposer final : public proposer {
public:
  explicit lookup_proposer(lookup_text text)
      : follows_prediction_(text == lookup_text::prediction) {}

  void propose(std::span<const draft_job> jobs, const draft_round& round) override {
    for (const draft_job& job : jobs) {
      if (job.most_tokens > 0 && !text_of(job).empty()) {
        propose_for(job, round.terms.least_chance);
      }
    }
  }

private:
  std::span<const token_id> text_of(const draft_job& job) const {
    return follows_prediction_ ? job.sequence->prediction : job.sequence->tokens;
  }

  void propose_for(const draft_job& job, float least_chance) {
    std::optional<text_follower>& follower = followers_[job.slot];
    if (!follower) {
      follower.emplace(/*stays_near=*/follows_prediction_);
    }
    const std::span<const token_id> text = text_of(job);
    const std::span<const token_id> sequence = job.sequence->tokens;
    const auto [first, length, is_near] = follower->find(
        text, sequence.subspan(follows_prediction_ ? job.sequence->prompt_length : 0));
    if (length == 0) {
      return;
    }
    const int bonus = follows_prediction_ ? evidence_of_prediction : evidence_of_nearness;
    const int evidence = length + (is_near ? bonus : 0);
    const int rest = static_cast<int>(text.size()) - first;
    // A sequence that copies its own end repeats it.
    const int most = follows_prediction_ ? std::min(job.most_tokens, rest) : job.most_tokens;
    guess_record& record = *job.record;
    do {
      record.add(text[first + record.size() % rest], confidence_after(evidence + record.size()));
    } while (record.size() < most && record.chance() >= least_chance);
  }

  bool follows_prediction_;
  slot_states<std::optional<text_follower>> followers_;
};

}  // namespace

std::unique_ptr<proposer> make_lookup_proposer(lookup_text text) {
  return std::make_unique<lookup_proposer>(text);
}

}  // namespace troupe
