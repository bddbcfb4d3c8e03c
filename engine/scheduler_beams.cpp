// The scheduler's part in a beam search. A prompt's beams are siblings that stay admitted until the
// search ends, and get credit for one token in each round.

#include <algorithm>

#include "base/assert.hpp"
#include "engine/scheduler.hpp"

namespace troupe {
namespace {

sequence_id sibling_of(sequence_id first, int sibling) {
  return {first.stream, first.choice + sibling};
}

bool has_rounds_token(const scheduled_sequence& beam) {
  return std::ssize(beam.spec.tokens) == beam.allowed_length;
}

}  // namespace

void scheduler::turn_beams(const beam_turn& turn) {
  std::vector<scheduled_sequence*> beams;
  beams.reserve(turn.steps.size());
  for (int sibling = 0; sibling < std::ssize(turn.steps); ++sibling) {
    beams.push_back(find(sibling_of(turn.first, sibling)));
  }
  if (std::ranges::count(beams, nullptr) > 0) {
    return;
  }
  // A parent stays in its own place, so only its last token changes while others copy it.
  for (int sibling = 0; const auto [parent, token] : turn.steps) {
    scheduled_sequence& beam = *beams[sibling];
    scheduled_sequence& source = *beams[parent];
    // The worker tells the scheduler of a step before it tells any stream.
    TROUPE_ASSERT(beam.tokens_in_flight == 0 && turn.steps[parent].parent == parent);
    if (parent != sibling++) {
      seal(source);  // So that the claim finds its last block, and copies it.
      restart_beam(beam, /*keeps_blocks=*/false);
      beam.spec.tokens = source.spec.tokens;
      beam.spec.split = split_choice::never;
      beam.furthest_position = beam.length() - 1;
    } else if (token != beam.spec.tokens.back()) {
      restart_beam(beam, /*keeps_blocks=*/true);
    }
    beam.spec.tokens.back() = token;
    beam.allowed_length = beam.length() + 1;
  }
}

scheduled_sequence* scheduler::find(sequence_id id) const {
  scheduled_sequence* found = running_.find(id);
  return found != nullptr ? found : waiting_.find(id);
}

/// It goes back in line, where its age gets it the slot again, and makes a new claim.
void scheduler::restart_beam(scheduled_sequence& beam, bool keeps_blocks) {
  const sequence_id id = beam.spec.id;
  const bool is_running = running_.contains(id);
  if (is_running) {
    beam.furthest_position = beam.place.computed_positions;
    vacate(beam);
    tenants_.pause(beam.spec);
    waiting_.insert(running_.extract(id));
  }
  if (is_running || !keeps_blocks) {
    cache_.release({.sequence = id, .will_resume = keeps_blocks, .refreshes_tiers = false});
  }
}

/// Whether a search's round is complete. Its stream then answers at once, whatever its reader does.
bool scheduler::awaits_beam_turn() {
  return std::ranges::any_of(running_, [this](const auto& entry) {
    const sequence_spec& spec = entry->spec;
    if (spec.beams == 0 || !has_rounds_token(*entry)) {
      return false;
    }
    const bool is_first_round = entry->length() == spec.prompt_length + 1;
    for (int sibling = 0; sibling < spec.beams && !is_first_round; ++sibling) {
      const scheduled_sequence* other = find(sibling_of(spec.first_sibling(), sibling));
      if (other != nullptr && !has_rounds_token(*other)) {
        return false;
      }
    }
    return true;
  });
}

}  // namespace troupe
