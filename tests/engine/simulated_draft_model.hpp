#pragma once

#include <unordered_map>

#include "base/draft_model.hpp"
#include "engine/sequence.hpp"
#include "tests/support/hashing_model.hpp"

namespace troupe::test {

/// Mostly guesses the answers that it has been told. As a decoder it checks that the KV which it
/// reaches is that of one sequence, and as a head that it gets a state for each row.
class simulated_draft_model final : public draft_model {
public:
  simulated_draft_model(const draft_model_limits& limits, const hashing_model& target)
      : limits_(limits),
        target_(target),
        cells_(static_cast<std::size_t>(limits.blocks) * limits.block_tokens) {}

  void learn(const sequence_spec& sequence, std::span<const token_id> answer) {
    std::uint64_t hash = 0;
    for (int position = limits_.is_head ? 1 : 0; position < std::ssize(sequence.tokens);
         ++position) {
      hash = hashing_model::cell_for(sequence.tokens[position], hash);
    }
    for (const token_id token : answer) {
      next_tokens_[hash] = token;
      hash = hashing_model::cell_for(token, hash);
    }
  }

  draft_model_limits limits() const override { return limits_; }

  std::vector<sampled_token> run(const batch& step, const state_source& states) override {
    expect(step.rows() <= limits_.rows, "a draft model's pass is too large");
    if (limits_.is_head) {
      expect(target_.open_steps() == 0, "a head's states have been overwritten");
      expect(
          std::ranges::equal(states.rows, step.runs, {}, &row_range::count, &batch_run::row_count),
          "a head's row has no state");
    }
    for (const auto [from, to] : step.copies) {
      std::ranges::copy(cells_of(from), cells_of(to).begin());
    }
    std::vector<std::uint64_t> hashes;
    for (const batch_run& run : step.runs) {
      expect(run.end_place() <= std::ssize(run.blocks) * limits_.block_tokens,
             "a draft has no block");
      std::uint64_t hash = hash_before(run);
      for (int row = run.first_row; row < run.first_row + run.row_count; ++row) {
        hash = hashes.emplace_back(hashing_model::cell_for(step.tokens[row], hash));
        cell_at(run, step.positions[row]) = {step.tokens[row], hash};
      }
    }
    std::vector<sampled_token> guesses;
    for (const sample_request& output : step.outputs) {
      const std::uint64_t hash = hashes[output.row];
      const auto known = next_tokens_.find(hash);
      const token_id token = known != next_tokens_.end() && hash % 5 != 0
                                 ? known->second
                                 : hashing_model::first_letter;
      guesses.push_back({.token = token, .top = {{token, -0.2F}}});
    }
    return guesses;
  }

private:
  struct cell {
    token_id token = 0;
    std::uint64_t hash = 0;
  };

  std::uint64_t hash_before(const batch_run& run) {
    std::uint64_t hash = 0;
    for (int position = 0; position < run.first_position; ++position) {
      const cell& next = cell_at(run, position);
      hash = hashing_model::cell_for(next.token, hash);
      expect(limits_.is_head || next.hash == hash, "a draft model reads stale KV");
    }
    return hash;
  }

  std::span<cell> cells_of(block_id block) {
    return std::span(cells_).subspan(static_cast<std::size_t>(block) * limits_.block_tokens,
                                     limits_.block_tokens);
  }

  cell& cell_at(const batch_run& run, int position) {
    return cells_of(run.blocks[position / limits_.block_tokens])[position % limits_.block_tokens];
  }

  draft_model_limits limits_;
  const hashing_model& target_;
  std::vector<cell> cells_;
  std::unordered_map<std::uint64_t, token_id> next_tokens_;
};

}  // namespace troupe::test
