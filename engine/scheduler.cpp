#include "engine/scheduler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/assert.hpp"

namespace troupe {
namespace {

/// Asking first lets newcomers into the next step, but a flood of them must not hold it up.
constexpr int max_questions_before_step = 4;

/// A question ends with the claim that passes this, since a full cache would refuse most of it.
constexpr std::size_t question_tokens = 1 << 16;

}  // namespace

int scheduler_limits::context_blocks(int max_length) const {
  const auto spare_pages =
      pages() - groups.pages_of_sequence(max_length, max_step_tokens, block_tokens);
  return std::min(whole_blocks() / 2, static_cast<int>(spare_pages / groups.count()));
}

scheduler::scheduler(const scheduler_limits& limits) : limits_(limits) {
  TROUPE_ASSERT(limits.max_running <= limits.max_step_tokens);
  for (int slot = limits.max_running - 1; slot >= 0; --slot) {
    free_slots_.push_back(slot);
  }
}

std::optional<error_info> scheduler::admit(std::vector<sequence_spec> sequences) {
  if (std::ssize(sequences) > limits_.max_unfinished) {
    return error_info{error_kind::invalid_input,
                      fmt::format("the request has {} choices, but the server takes at most {} at "
                                  "a time (--max-num-queued-reqs)",
                                  sequences.size(), limits_.max_unfinished),
                      sequences.back().sibling > 0 ? "n" : "prompt"};
  }
  if (!has_places_for(sequences)) {
    return error_info{error_kind::queue_full,
                      fmt::format("the queue is full at {} unfinished requests; try again shortly",
                                  limits_.max_unfinished)};
  }
  for (sequence_spec& spec : sequences) {
    const int length = static_cast<int>(spec.tokens.size());
    TROUPE_ASSERT(length > 0 && length < spec.max_length);
    TROUPE_ASSERT(spec.window.is_set() ||
                  divide_up(spec.max_length - 1, limits_.block_tokens) <= limits_.blocks);
    TROUPE_ASSERT(!spec.pooled.is_whole || length <= limits_.max_step_tokens);
    tenants_.add(spec);
    const int allowed_length = spec.beams > 0 ? length + 1 : spec.first_allowed_length();
    waiting_.insert(std::make_unique<scheduled_sequence>(
        scheduled_sequence{.spec = std::move(spec), .allowed_length = allowed_length}));
  }
  return std::nullopt;
}

void scheduler::withdraw(sequence_id id) {
  if (const auto left = waiting_.extract(id)) {
    tenants_.remove(left->spec);
    cache_.leave(id, 0, false);  // It may be paused, or its claim may be under way.
  }
  retire(id);
  cache_.end_lingering(id);
}

bool scheduler::extend(const credit& more) {
  scheduled_sequence* sequence = find(more.sequence);
  if (sequence == nullptr) {
    return false;
  }
  const bool was_waiting = sequence->waits_for_reader();
  sequence->allowed_length = more.allowed_length;
  return was_waiting;
}

void scheduler::hear(const cache_news& news) {
  cache_.hear(news, running_.contains(news.refused));
  for (const block_grant& grant : news.grants) {
    take_blocks(grant);
  }
  for (const auto& [id, length] : news.reaches) {
    if (scheduled_sequence* found = running_.find(id)) {
      found->place.writable_positions = length;
    }
  }
  for (const claim_deferral& deferral : news.deferrals) {
    if (scheduled_sequence* found = waiting_.find(deferral.sequence)) {
      found->deferral = deferral;
    }
  }
  for (const claim_failure& failure : news.failures) {
    withdraw(failure.sequence);
  }
  for (const claim_ready& ready : news.ready) {
    if (scheduled_sequence* found = running_.find(ready.sequence)) {
      residence& place = found->place;
      place.is_filled = true;
      place.copies = ready.copies;
      place.ring = ready.ring;
      found->spec.window.dropped = ready.ring.window.dropped;  // It may have begun anew.
      place.writable_positions = ready.writable_length;
      place.planned_positions = place.computed_positions = place.sealed_positions =
          ready.cached_tokens;
    }
  }
}

void scheduler::finish_step(const step_result& result) {
  TROUPE_ASSERT(!in_flight_.empty());
  if (is_lost(result)) {
    take_back_step();
    return;
  }
  const step_in_flight& step = in_flight_.front();
  if (result.has_failed_to_draft && limits_.outlives_workers) {
    note_interruption(step);
  }
  if (result.computed_tokens == step.tokens) {
    pacer_.observe(step.decode_work, step.prompt_work, result.elapsed, result.was_padded);
    governor_.observe(step.decode_work + step.prompt_work, result.elapsed);
  }
  // The worker leaves out the runs of sequences that have ended, so only the others count.
  for (const planned_run& run : step.runs) {
    scheduled_sequence* found = running_.find(run.sequence);
    if (found == nullptr || !result.failure.empty()) {
      continue;
    }
    if (std::ranges::count(result.spoiled, run.sequence) > 0) {
      take_back_row(*found);
    } else {
      note_computed(*found, run.token_count);
    }
  }
  questions_since_step_ = 0;
  in_flight_.pop_front();
  ++done_steps_;
  for (const step_token& chosen : result.tokens) {
    take_token(chosen);
  }
  for (const sequence_id id : result.failed) {
    withdraw(id);
  }
  take_offers(result.offers);
}

scheduler_effects scheduler::advance() {
  // Without the wait for a turn, beams would miss the next step and lose their slots to others.
  if (!cache_.awaits_answer() && !awaits_beam_turn()) {
    if (outage_) {
      wait_for_worker();
    } else {
      ask_and_plan();
    }
    effects_.cache = cache_.take_order();
  }
  return std::exchange(effects_, {});
}

void scheduler::ask_and_plan() {
  if (questions_since_step_ < max_questions_before_step) {
    ask_cache();
  }
  if (!cache_.has_question()) {
    while (may_plan() && plan_step()) {
    }
    // The answer comes while the step runs, so growing costs no time.
    ask_cache();
  }
  questions_since_step_ += static_cast<int>(cache_.has_question());
}

scheduler_load scheduler::load() const {
  return {.running = static_cast<int>(running_.size()),
          .waiting = static_cast<int>(waiting_.size())};
}

std::optional<double> scheduler::prompt_share() const {
  if (in_flight_.empty() || in_flight_.front().decode_work == 0) {
    return std::nullopt;
  }
  const step_in_flight& step = in_flight_.front();
  return step.prompt_work / (step.prompt_work + step.decode_work);
}

/// Making room instead would fail requests that have been accepted.
bool scheduler::has_places_for(const std::vector<sequence_spec>& sequences) const {
  const int count = static_cast<int>(sequences.size());
  const std::int64_t places = limits_.max_unfinished;
  const std::int64_t total = std::ssize(running_) + std::ssize(waiting_) + count;
  return total <= places || (total <= 2 * places && tenants_.is_due(sequences.front().owner, count,
                                                                    limits_.max_unfinished));
}

void scheduler::retire(sequence_id id) {
  if (auto ended = running_.extract(id)) {
    scheduled_sequence& sequence = *ended;
    cache_.leave(id, sequence.place.last_step, sequence.spec.is_kept,
                 sequence.spec.window.is_set());
    vacate(sequence);
    tenants_.remove(sequence.spec);
    bequeath_prompt(sequence.spec);
  }
}

/// The cache might otherwise drop it before the next sibling has started.
void scheduler::bequeath_prompt(const sequence_spec& leaving) {
  const scheduled_sequence* next = waiting_.first_after(leaving.id);
  if (next != nullptr && next->spec.first_sibling() == leaving.first_sibling()) {
    cache_.bequeath({leaving.id, next->spec.id, leaving.prompt_length});
  }
}

/// A waiting sequence starts with them.
void scheduler::take_blocks(const block_grant& grant) {
  if (auto newcomer = waiting_.extract(grant.sequence)) {
    scheduled_sequence& sequence = *newcomer;
    sequence.place = {.slot = {free_slots_.back(), ++last_generation_},
                      .told_tokens = sequence.length()};
    free_slots_.pop_back();
    tenants_.start(sequence.spec);
    running_.insert(std::move(newcomer));
  }
  if (scheduled_sequence* found = running_.find(grant.sequence)) {
    std::vector<block_id>& table = found->place.blocks;
    table.insert(table.end(), grant.blocks.begin(), grant.blocks.end());
  }
}

/// The row of an accepted guess counts only now, so that of a rejected one is never sealed.
void scheduler::take_token(const step_token& chosen) {
  scheduled_sequence* found = running_.find(chosen.sequence);
  if (found == nullptr) {
    return;
  }
  if (chosen.is_last) {
    retire(chosen.sequence);
    return;
  }
  scheduled_sequence& sequence = *found;
  sequence.spec.tokens.push_back(chosen.token);
  if (chosen.is_accepted_guess) {
    ++sequence.place.planned_positions;
    note_computed(sequence, 1);
  } else {
    --sequence.tokens_in_flight;
  }
}

void scheduler::note_computed(scheduled_sequence& sequence, int token_count) {
  residence& place = sequence.place;
  place.computed_positions += token_count;
  if (place.computed_positions > sequence.blame.position) {
    sequence.blame.faults = sequence.blame.doubts = 0;
  }
  // Single tokens are told by the block, to spare messages.
  if (token_count > 1 || place.computed_positions % limits_.block_tokens == 0 ||
      !place.copies.empty()) {
    seal(sequence);
  }
}

void scheduler::seal(scheduled_sequence& sequence) {
  residence& place = sequence.place;
  const int length = place.computed_positions;
  if (sequence.spec.pooled.is_whole || place.sealed_positions == length) {
    return;
  }
  const auto first_whole = [&](int position) {
    return limits_.groups.first_whole_block(position, limits_.block_tokens);
  };
  const bool leaves_parts =
      first_whole(std::exchange(place.sealed_positions, length)) < first_whole(length);
  const auto tokens = sequence.spec.tokens.begin();
  const int told = std::exchange(place.told_tokens, std::max(place.told_tokens, length));
  cache_.seal({sequence.spec.id, length, {tokens + told, tokens + place.told_tokens}},
              !std::exchange(place.copies, {}).empty() || leaves_parts);
}

bool scheduler::lacks_block(const scheduled_sequence& sequence) const {
  return sequence.length() > std::ssize(sequence.place.blocks) * limits_.block_tokens &&
         sequence.is_ready() && !sequence.spec.window.is_set();
}

/// As far as any step could take it, so that composing one need not know of parts.
int scheduler::next_reach(const scheduled_sequence& sequence) const {
  return std::min(sequence.length(), sequence.place.planned_positions + limits_.max_step_tokens);
}

bool scheduler::lacks_parts(const scheduled_sequence& sequence) const {
  return sequence.place.writable_positions < next_reach(sequence) && sequence.is_ready();
}

bool scheduler::may_plan() const {
  if (in_flight_.size() != 1 || is_draining_) {
    return in_flight_.empty();
  }
  const step_in_flight& running = in_flight_.front();
  return !running.goes_alone &&
         (limits_.always_plan_ahead ||
          pacer_.should_plan_ahead(running.decode_work + running.prompt_work));
}

void scheduler::ask_cache() {
  cache_.release_leavers(done_steps_);
  if (cache_.is_growth_refused()) {
    // A step in flight may yet free blocks, and may add a token to the victim.
    if (!cache_.is_exhausted() || !in_flight_.empty()) {
      return;
    }
    // Any one sequence fits, so the victim is never the first of those that are being read.
    TROUPE_ASSERT(running_.size() > 1);
    scheduled_sequence* unread = youngest_waiting_for_reader();
    preempt(unread != nullptr ? *unread : *last_in_standing(/*needs_blocks=*/true));
  }
  // First, since it may displace one that lacks a block.
  ask_for_claims();
  for (const auto& sequence : running_) {
    if (lacks_block(*sequence)) {
      cache_.ask_for_block(sequence->spec.id);
    } else if (lacks_parts(*sequence)) {
      cache_.ask_for_parts({sequence->spec.id, next_reach(*sequence)});
    }
  }
}

/// Strictly in line, or a long prompt might never find room. One that awaits its leader lets others
/// pass, but not take its slot.
void scheduler::ask_for_claims() {
  is_draining_ = false;
  std::size_t spoken_slots = 0;
  std::size_t tokens = 0;
  for (tenant_table::line line = tenants_.waiting_line(); !line.empty();) {
    const sequence_id id = line.front();
    scheduled_sequence& sequence = *waiting_.find(id);
    // No slot is kept for the choices of a prompt whose rows nobody reads.
    const scheduled_sequence* elder = reader_of_prompt(sequence);
    if (!sequence.is_ready() ||
        (elder != nullptr && elder->tokens_in_flight == 0 && elder->waits_for_reader())) {
      line.pop(/*takes_slot=*/false);
      continue;
    }
    const auto lacks_slot = [&] { return spoken_slots == free_slots_.size(); };
    if (lacks_slot() || (cache_.is_refused(id) && cache_.is_exhausted())) {
      make_room(sequence, line.front_standing(), !lacks_slot());
    }
    if (lacks_slot() || cache_.is_refused(id) || tokens > question_tokens) {
      return;
    }
    // A client's next turn may come while a surplus step still names its last one's blocks.
    if (sequence.spec.window.is_set() && cache_.is_window_leaving()) {
      return;
    }
    ++spoken_slots;
    line.pop(/*takes_slot=*/true);
    if (!awaits_leader(sequence)) {
      tokens += sequence.spec.tokens.size();
      ask_for_claim(sequence);
    }
  }
}

void scheduler::ask_for_claim(scheduled_sequence& sequence) {
  sequence.deferral.reset();
  const sequence_spec& spec = sequence.spec;
  // One that resumes has had its turn on the prefill server, and mostly lacks only its tail.
  const split_choice split = sequence.steps == 0 ? spec.split : split_choice::never;
  cache_.ask_for_claim({.sequence = spec.id,
                        .scope = spec.scope,
                        .tokens = spec.tokens,
                        .context = spec.context,
                        .window = {spec.window, spec.context_revision, spec.max_length},
                        .split = split,
                        .sibling = spec.sibling,
                        .priority = spec.owner.priority,
                        .logit_rows = spec.unscored_rows + 1,
                        .is_kept = spec.is_kept});
}

/// A sequence that nobody reads gives way to any, and others to one that outranks them.
void scheduler::make_room(const scheduled_sequence& sequence, const standing& right,
                          bool needs_blocks) {
  if (scheduled_sequence* unread = youngest_waiting_for_reader()) {
    preempt(*unread);
    return;
  }
  if (!tenants_.has_rivals() || awaits_leader(sequence)) {
    return;
  }
  scheduled_sequence* last = last_in_standing(needs_blocks);
  if (last == nullptr || !right.outranks(tenants_.running_standing(last->spec.owner))) {
    return;
  }
  is_draining_ = !in_flight_.empty();
  if (!is_draining_) {
    preempt(*last);
  }
}

/// The first choice of a prompt reads it for all of them. It is ahead of them in line. Null once it
/// has, and for that choice itself.
const scheduled_sequence* scheduler::reader_of_prompt(const scheduled_sequence& sequence) const {
  const sequence_spec& spec = sequence.spec;
  const scheduled_sequence* first = spec.sibling > 0 ? find(spec.first_sibling()) : nullptr;
  return first != nullptr && std::ssize(first->spec.tokens) == spec.prompt_length ? first : nullptr;
}

bool scheduler::awaits_leader(const scheduled_sequence& sequence) const {
  if (reader_of_prompt(sequence) != nullptr) {
    return true;
  }
  if (!sequence.deferral) {
    return false;
  }
  const scheduled_sequence* leader = running_.find(sequence.deferral->leader);
  return leader != nullptr ? leader->place.sealed_positions < sequence.deferral->length
                           : cache_.is_leaving(sequence.deferral->leader);
}

scheduled_sequence* scheduler::youngest_waiting_for_reader() {
  scheduled_sequence* youngest = nullptr;
  for (const auto& next : running_) {
    if (next->waits_for_reader() && next->place.last_step <= done_steps_) {
      youngest = next.get();
    }
  }
  return youngest;
}

/// Within a tenant, the youngest. A window keeps its blocks when it is paused.
scheduled_sequence* scheduler::last_in_standing(bool needs_blocks) {
  scheduled_sequence* last = nullptr;
  standing worst;
  for (const auto& next : running_) {
    const sequence_spec& spec = next->spec;
    const standing right = tenants_.running_standing(spec.owner);
    if (!(needs_blocks && spec.window.is_set()) && (last == nullptr || right >= worst)) {
      last = next.get();
      worst = right;
    }
  }
  return last;
}

void scheduler::preempt(scheduled_sequence& sequence) {
  const sequence_id id = sequence.spec.id;
  TROUPE_ASSERT(sequence.place.last_step <= done_steps_);
  if (sequence.place.announced_blocks > 0) {
    effects_.preempted.push_back({id});
    sequence.furthest_position = sequence.place.computed_positions;
  }
  vacate(sequence);
  cache_.release(
      {.sequence = id, .will_resume = true, .refreshes_tiers = sequence.spec.beams == 0});
  tenants_.pause(sequence.spec);
  waiting_.insert(running_.extract(id));
}

void scheduler::vacate(scheduled_sequence& sequence) {
  seal(sequence);
  const slot_ref slot = std::exchange(sequence.place, {}).slot;
  effects_.released_slots.push_back(slot);
  free_slots_.push_back(slot.index);
}

/// Whether there was anything to do. All wait for one that lacks room, so none misses a step.
bool scheduler::plan_step() {
  std::vector<scheduled_sequence*> ready;
  ready.reserve(running_.size());
  scheduled_sequence* suspect = nullptr;
  for (const auto& sequence : running_) {
    if (lacks_block(*sequence) || lacks_parts(*sequence)) {
      return false;
    }
    if (sequence->is_ready() && sequence->place.is_filled) {
      ready.push_back(sequence.get());
      suspect = suspect == nullptr && sequence->blame.runs_alone() ? sequence.get() : suspect;
    }
  }
  if (ready.empty() || (suspect != nullptr && !in_flight_.empty())) {
    return false;
  }
  if (suspect != nullptr) {
    ready = {suspect};
  }
  auto step = compose_step(ready, limits_.max_step_tokens, limits_.costs, pacer_);
  add_drafts(step);
  in_flight_.push_back({step.tokens, step.decode_work, step.prompt_work});
  in_flight_.back().runs.reserve(step.shares.size());
  step_plan& plan = effects_.plans.emplace_back();
  plan.entries.reserve(step.shares.size());
  for (const step_share& share : step.shares) {
    add_entry(plan, share);
  }
  if (limits_.speculation.is_on()) {
    prepare_next_drafts(step, plan);
  }
  in_flight_.back().goes_alone |= suspect != nullptr;
  return true;
}

void scheduler::add_entry(step_plan& plan, const step_share& share) {
  scheduled_sequence& sequence = *share.sequence;
  residence& place = sequence.place;
  if (place.announced_blocks == 0) {
    const int found = place.planned_positions;
    plan.starts.push_back({place.slot, sequence.spec, sequence.steps, place.copies, place.ring});
    effects_.started.push_back(
        {.sequence = sequence.spec.id,
         .cached_tokens = sequence.steps == 0 ? found : 0,
         .recomputed_tokens = std::max(0, sequence.furthest_position - found)});
  }
  const int logit_rows = sequence.logit_rows_in(share.token_count);
  const int chosen_tokens = share.token_count == sequence.unplanned_tokens() ? 1 : 0;
  in_flight_.back().runs.push_back(
      {sequence.spec.id, share.token_count, chosen_tokens, logit_rows - chosen_tokens});
  plan.entries.push_back({place.slot,
                          place.planned_positions,
                          share.token_count + share.draft_tokens,
                          logit_rows + share.draft_tokens,
                          {place.blocks.begin() + place.announced_blocks, place.blocks.end()}});
  for (const draft_token& guess : std::span(place.offer.tokens).first(share.draft_tokens)) {
    plan.entries.back().draft.push_back(guess.token);
    plan.entries.back().is_predicted = place.offer.is_predicted;
  }
  place.announced_blocks = static_cast<int>(place.blocks.size());
  place.planned_positions += share.token_count;
  place.last_step = planned_steps();
  sequence.tokens_in_flight += chosen_tokens;
  // No sequence is preempted with a step in flight, so these rows will be reported.
  sequence.spec.unscored_rows -= logit_rows - chosen_tokens;
  ++sequence.steps;
}

}  // namespace troupe
