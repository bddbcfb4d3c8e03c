// The scheduler's part in speculation.

#include <algorithm>

#include "engine/scheduler.hpp"

namespace troupe {
namespace {

/// Where a row costs more than this share of a token's time, a draft model is not waited for.
constexpr float hopeless_chance = 0.7F;

}  // namespace

/// They are of use at once, or else they tell whether the next ones will be worth waiting for.
void scheduler::take_offers(const std::vector<draft_offer>& offers) {
  std::vector<draft_bid> bids;
  for (const draft_offer& offer : offers) {
    if (scheduled_sequence* found = running_.find(offer.sequence)) {
      found->place.offer = offer;
      bids.push_back({offer.tokens, row_work(*found)});
    }
  }
  if (!in_flight_.empty() && !bids.empty()) {
    step_in_flight& next = in_flight_.front();
    next.goes_alone |= governor_.grant(bids, {next.tokens, next.decode_work + next.prompt_work},
                                       max_step_draft_tokens) > 0;
  }
}

/// No step is queued behind one with drafts, so none counts on its token.
void scheduler::take_back_row(scheduled_sequence& sequence) {
  --sequence.place.planned_positions;
  --sequence.tokens_in_flight;
  sequence.place.offer = {};
}

double scheduler::row_work(const scheduled_sequence& sequence) const {
  return limits_.costs.of_run(sequence.depth(), 1, 1);
}

/// Drafts get only the room that is there, so no step waits for their blocks.
int scheduler::draft_room(const scheduled_sequence& sequence) const {
  const residence& place = sequence.place;
  if (sequence.tokens_in_flight > 0 || place.offer.length != sequence.length()) {
    return 0;
  }
  const int writable = sequence.spec.window.is_set()
                           ? place.planned_positions + sequence.room_in_window()
                           : std::min(place.writable_positions,
                                      static_cast<int>(place.blocks.size()) * limits_.block_tokens);
  return std::min({static_cast<int>(place.offer.tokens.size()), sequence.allowed_rows() - 1,
                   writable - sequence.length()});
}

void scheduler::add_drafts(step_composition& step) const {
  std::vector<draft_bid> bids;
  std::vector<step_share*> bidders;
  for (step_share& share : step.shares) {
    if (const int room = draft_room(*share.sequence); room > 0) {
      bids.push_back(
          {std::span(share.sequence->place.offer.tokens).first(room), row_work(*share.sequence)});
      bidders.push_back(&share);
    }
  }
  step.tokens +=
      governor_.grant(bids, {step.tokens, step.decode_work + step.prompt_work},
                      std::min(max_step_draft_tokens, limits_.max_step_tokens - step.tokens));
  for (std::size_t index = 0; index < bids.size(); ++index) {
    bidders[index]->draft_tokens = bids[index].granted_tokens;
    step.decode_work += bids[index].granted_tokens * bids[index].row_work;
  }
}

/// Comes once the step's entries are made. A prompt that does not end in it is taken to go on
/// alike.
void scheduler::prepare_next_drafts(const step_composition& step, step_plan& plan) {
  const speculation_settings& settings = limits_.speculation;
  step_load next;
  for (const step_share& share : step.shares) {
    const int rows = share.sequence->tokens_in_flight > 0 ? 1 : share.token_count;
    next.tokens += rows;
    next.work += limits_.costs.of_run(share.sequence->depth(), rows, 1);
  }
  plan.terms = governor_.terms_for(next);
  const bool model_drafts = settings.uses_model() && plan.terms.least_chance < hopeless_chance;
  // A head reads the step's states, which the next would overwrite.
  bool& goes_alone = in_flight_.back().goes_alone;
  goes_alone = settings.uses_head();
  for (const step_share& share : step.shares) {
    const scheduled_sequence& sequence = *share.sequence;
    const bool expects_draft = sequence.tokens_in_flight > 0 && sequence.spec.may_draft() &&
                               (model_drafts || !sequence.spec.prediction.empty() ||
                                sequence.place.offer.length >= sequence.length() - 2);
    goes_alone |= share.draft_tokens > 0 || (expects_draft && model_drafts);
    if (expects_draft && !sequence.spec.window.is_set()) {
      // A model writes its next draft into the blocks of the plan before.
      const int ahead =
          share.draft_tokens + (settings.uses_model() ? 2 : 1) * (settings.most_tokens + 1);
      const int length = std::min(sequence.length() + std::min(ahead, limits_.max_step_tokens - 1),
                                  sequence.spec.max_length - 1);
      if (length > std::ssize(sequence.place.blocks) * limits_.block_tokens) {
        cache_.wish_for_blocks({sequence.spec.id, length});
      }
    }
  }
}

}  // namespace troupe
