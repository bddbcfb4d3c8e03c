#include "selftest/script.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/arithmetic.hpp"
#include "base/assert.hpp"
#include "base/error.hpp"

namespace troupe::selftest {
namespace {

class player {
public:
  player(rig& device, std::vector<scripted_sequence> sequences)
      : device_(device), sequences_(std::move(sequences)) {}

  int open_steps() const { return static_cast<int>(destinations_.size()); }
  const std::vector<sampled_token>& choices() const { return choices_; }

  void submit(const std::vector<scripted_run>& runs, const forward_pass& forward, pace timing) {
    // The batch points into copies that end with this call, as the backend may keep none of it.
    std::deque<scripted_sequence> lent;
    batch step;
    auto& destinations = destinations_.emplace_back();
    for (const scripted_run& run : runs) {
      scripted_sequence& sequence = sequences_[run.sequence];
      add_run(step, lent.emplace_back(sequence), run);
      sequence.position += run.tokens;
      if (run.samples) {
        token_id& next = sequence.tokens.at(sequence.position);
        next = pending_token(static_cast<int>(destinations.size()));
        destinations.push_back(&next);
      }
    }
    if (timing != pace::late_masks) {
      device_->submit(step, forward);
      return;
    }
    step.has_late_masks = true;
    batch unmasked = step;
    for (sample_request& request : unmasked.outputs) {
      request.mask = {};
    }
    device_->submit(unmasked, forward);
    if (open_steps() > 1) {
      collect();
    }
    device_->choose(step, forward);
  }

  void collect() {
    const std::vector<sampled_token> chosen = device_->collect();
    const std::vector<token_id*>& destinations = destinations_.front();
    if (chosen.size() != destinations.size()) {
      throw error(error_kind::internal, fmt::format("a step with {} outputs gave {} tokens",
                                                    destinations.size(), chosen.size()));
    }
    for (std::size_t output = 0; output < chosen.size(); ++output) {
      *destinations[output] = std::max(chosen[output].token, 0);
      choices_.push_back(chosen[output]);
    }
    destinations_.pop_front();
  }

private:
  static void add_run(batch& step, const scripted_sequence& sequence, const scripted_run& run) {
    const std::span tokens = sequence.tokens;
    const int end = sequence.position + run.tokens;
    step.add_run(tokens.subspan(sequence.position, run.tokens), sequence.position,
                 sequence.blocks.empty()
                     ? unused_blocks(end)
                     : std::span(sequence.blocks).first(divide_up(end, kv_granularity)));
    if (run.samples) {
      TROUPE_ASSERT(run.tokens == 1 || tokens[sequence.position] >= 0);
      step.outputs.push_back({step.rows() - 1, &sequence.params, tokens.first(end - 1),
                              sequence.prompt_length, run.mask, sequence.slot,
                              sequence.generation});
    }
  }

  rig& device_;
  std::vector<scripted_sequence> sequences_;
  std::deque<std::vector<token_id*>> destinations_;  ///< By open step and output.
  std::vector<sampled_token> choices_;
};

}  // namespace

step_limits script::limits(int vocabulary) const {
  step_limits most = cacheless_limits(1, 1, 1, vocabulary);
  for (const scripted_sequence& sequence : sequences) {
    most.slots = std::max(most.slots, sequence.slot + 1);
    most.length = std::max(most.length, static_cast<int>(sequence.tokens.size()));
  }
  for (const auto& runs : steps) {
    int rows = 0;
    for (const scripted_run& run : runs) {
      rows += run.tokens;
    }
    most.rows = std::max({most.rows, most.slots, rows});
  }
  return most;
}

std::vector<sampled_token> play(rig& device, script plot, pace timing,
                                const std::function<const forward_pass&(int step)>& forward_of) {
  const int steps_ahead = timing == pace::one_by_one ? 0 : max_open_steps - 1;
  player worker(device, std::move(plot.sequences));
  for (int step = 0; step < std::ssize(plot.steps); ++step) {
    worker.submit(plot.steps[step], forward_of(step), timing);
    // Either answer is right, but asking must change nothing.
    device->is_done();
    if (worker.open_steps() > steps_ahead) {
      worker.collect();
    }
  }
  while (worker.open_steps() > 0) {
    worker.collect();
  }
  return worker.choices();
}

}  // namespace troupe::selftest
