#include "engine/slot_table.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/assert.hpp"

namespace troupe {
namespace {

finish_reason finish_of(const sequence_spec& sequence) {
  if (sequence.beams > 0) {
    return finish_reason::none;
  }
  if (std::ranges::find(sequence.end_tokens, sequence.tokens.back()) != sequence.end_tokens.end()) {
    return finish_reason::stop;
  }
  return std::ssize(sequence.tokens) >= sequence.max_length ? finish_reason::length
                                                            : finish_reason::none;
}

guide_fault fault_of(const guide& rules, token_id chosen) {
  if (chosen == no_token) {
    return rules.is_stuck() ? guide_fault::allows_no_token : guide_fault::none;
  }
  return rules.is_too_slow() ? guide_fault::too_slow : guide_fault::none;
}

/// For the batch's last run.
void describe_rows(const pooled_input& input, batch& into) {
  if (input.sees_ahead) {
    into.last_seen.resize(into.rows(), into.positions.back());
  }
  if (!input.token_types.empty()) {
    into.token_types.resize(into.runs.back().first_row);
    into.token_types.insert(into.token_types.end(), input.token_types.begin(),
                            input.token_types.end());
  } else if (!into.token_types.empty()) {
    into.token_types.resize(into.rows());
  }
}

/// The device chooses no token for a pooled input.
token_id stand_in_for(const std::vector<float>& vector) {
  return std::ranges::all_of(vector, [](float value) { return std::isfinite(value); }) ? 0
                                                                                       : no_token;
}

}  // namespace

slot_table::roster slot_table::fill_batch(step_plan plan, batch& into) {
  into.clear();
  for (slot_start& start : plan.starts) {
    if (slot_state& slot = slots_.at(start.slot.index);
        start.slot.generation > slot.released_generation) {
      slot.tenant = {.generation = start.slot.generation,
                     .sequence = std::move(start.sequence),
                     .steps = start.earlier_steps,
                     .ring = start.ring};
      if (slot.tenant->sequence.guide.is_set()) {
        TROUPE_ASSERT(description_ != nullptr);
        slot.tenant->guide.emplace(*description_, slot.tenant->sequence);
      }
      into.copies.insert(into.copies.end(), start.copies.begin(), start.copies.end());
    }
  }
  roster members;
  members.runs.reserve(plan.entries.size());
  members.outputs.reserve(plan.entries.size());
  for (const plan_entry& entry : plan.entries) {
    slot_tenant* tenant = find(entry.slot);
    if (tenant == nullptr) {
      continue;
    }
    add_run(entry, *tenant, into);
    describe_rows(tenant->sequence.pooled, into);
    add_image_rows(tenant->sequence.images, into);
    members.runs.push_back(
        {entry.slot, {into.runs.back().first_row, entry.token_count}, entry.first_position});
    const int scored_rows = add_scored_rows(entry, *tenant, into);
    members.outputs.insert(members.outputs.end(), scored_rows, entry.slot);
    if (entry.logit_rows > scored_rows) {
      add_outputs(entry, *tenant, into);
      members.outputs.resize(into.outputs.size(), entry.slot);
    }
  }
  return members;
}

void slot_table::add_masks(batch& into) {
  static const sampling_params unwanted{.temperature = 0};
  // Since the batch was filled, sequences have grown or left.
  for (batch_run& run : into.runs) {
    run.blocks = {};
  }
  for (std::span rest(into.outputs); !rest.empty();) {
    sample_request& output = rest.front();
    slot_tenant* tenant = find({output.slot, output.generation});
    std::size_t count = 1;
    if (tenant == nullptr) {
      output.params = &unwanted;
      output.earlier_tokens = {};
    } else if (output.given_token == no_token) {
      count += tenant->draft.tokens;
      add_masks(*tenant, rest.first(count));
    }
    rest = rest.subspan(count);
  }
}

/// The first output follows the sequence, and each other one a token of its draft.
void slot_table::add_masks(slot_tenant& tenant, std::span<sample_request> outputs) {
  sample_request& first = outputs.front();
  first.earlier_tokens = std::span(tenant.sequence.tokens).first(first.earlier_tokens.size());
  if (!tenant.guide) {
    return;
  }
  TROUPE_ASSERT(tenant.pending_tokens == 1);
  first.mask = tenant.guide->mask(tenant.sequence);
  if (open_draft& draft = tenant.draft; draft.tokens > 0) {
    draft.usable_tokens = 0;
    for (const auto& mask : tenant.guide->masks_ahead(tenant.sequence, draft.sequence)) {
      outputs[++draft.usable_tokens].mask = mask;
    }
  }
}

step_outcome slot_table::accept(const roster& members, std::vector<sampled_token> tokens) {
  TROUPE_ASSERT(tokens.size() == members.outputs.size());
  for (const roster::run& run : members.runs) {
    if (slot_tenant* tenant = find(run.slot)) {
      ++tenant->steps;
    }
  }
  step_outcome done;
  done.result.tokens.reserve(members.runs.size());
  done.reports.reserve(members.runs.size());
  for (std::size_t output = 0; output < tokens.size(); ++output) {
    const slot_ref slot = members.outputs[output];
    slot_tenant* tenant = find(slot);
    if (tenant == nullptr) {
      continue;
    }
    if (tenant->wasted_outputs > 0) {
      --tenant->wasted_outputs;
    } else if (tenant->pending_scores > 0) {
      accept_score(slot.index, std::move(tokens[output]), done);
    } else if (tenant->draft.tokens == 0 ||
               survives_draft(*tenant, std::span(tokens).subspan(output))) {
      accept_token(slot.index, std::move(tokens[output]), done);
    } else {
      done.result.spoiled.push_back(tenant->sequence.id);
    }
  }
  return done;
}

std::vector<draft_job> slot_table::draft_jobs(const roster& members) const {
  std::vector<draft_job> jobs;
  jobs.reserve(members.runs.size());
  for (const auto& [slot, rows, first_position] : members.runs) {
    const auto& tenant = slots_[slot.index].tenant;
    if (!tenant || tenant->generation != slot.generation ||
        tenant->sequence.tokens.back() == no_token) {
      continue;
    }
    const sequence_spec& sequence = tenant->sequence;
    const auto length = static_cast<int>(sequence.tokens.size());
    const int known_rows = std::min(rows.count, length - 1 - first_position);
    const bool has_chosen = first_position + known_rows == length - 1 && tenant->has_chosen;
    const bool drafts = has_chosen && !tenant->has_ended && sequence.may_draft();
    jobs.push_back({slot,
                    &sequence,
                    tenant->blocks,
                    {rows.first, known_rows},
                    first_position,
                    drafts ? sequence.max_length - length - 1 : 0});
  }
  return jobs;
}

std::vector<sequence_id> slot_table::evict(const roster& members) {
  std::vector<sequence_id> evicted;
  for (const roster::run& run : members.runs) {
    if (const slot_tenant* tenant = find(run.slot)) {
      evicted.push_back(tenant->sequence.id);
      release(run.slot);
    }
  }
  return evicted;
}

void slot_table::release(slot_ref slot) {
  slot_state& state = slots_.at(slot.index);
  state.released_generation = std::max(state.released_generation, slot.generation);
  if (state.tenant && state.tenant->generation <= slot.generation) {
    state.tenant.reset();
  }
}

slot_table::slot_tenant* slot_table::find(slot_ref slot) {
  auto& tenant = slots_.at(slot.index).tenant;
  return tenant && tenant->generation == slot.generation && !tenant->has_ended ? &*tenant : nullptr;
}

void slot_table::open_draft::begin(std::span<const token_id> known, const plan_entry& entry) {
  sequence.resize(known_tokens);
  sequence.insert(sequence.end(), known.begin() + std::ssize(sequence), known.end());
  sequence.insert(sequence.end(), entry.draft.begin(), entry.draft.end());
  known_tokens = known.size();
  tokens = usable_tokens = static_cast<int>(entry.draft.size());
  read_rows = 0;
  is_predicted = entry.is_predicted;
}

void slot_table::add_run(const plan_entry& entry, slot_tenant& tenant, batch& into) {
  std::span<const token_id> known = tenant.sequence.tokens;
  if (!entry.draft.empty()) {
    TROUPE_ASSERT(tenant.pending_tokens == 0 && entry.token_count == std::ssize(entry.draft) + 1);
    tenant.draft.begin(known, entry);
    known = tenant.draft.sequence;
  }
  const auto length = std::ssize(known) + tenant.pending_tokens;
  const int end = entry.first_position + entry.token_count;
  TROUPE_ASSERT(end < length || (end == length && entry.logit_rows > 0));
  tenant.blocks.insert(tenant.blocks.end(), entry.new_blocks.begin(), entry.new_blocks.end());
  const bool has_window = tenant.ring.window.is_set();
  const window_view view = has_window ? tenant.ring.lay_out(tenant.blocks, entry.first_position,
                                                            entry.token_count, tenant.window_table)
                                      : window_view{};
  const std::vector<block_id>& table = has_window ? tenant.window_table : tenant.blocks;
  if (tenant.pending_tokens == 0) {
    into.add_run(known.subspan(entry.first_position, entry.token_count), entry.first_position,
                 table, view, tenant.sequence.adapter);
    return;
  }
  TROUPE_ASSERT(tenant.pending_tokens == 1 && entry.first_position == std::ssize(known));
  const token_id pending = pending_token(tenant.last_output);
  into.add_run({&pending, 1}, entry.first_position, table, view, tenant.sequence.adapter);
}

int slot_table::add_scored_rows(const plan_entry& entry, slot_tenant& tenant, batch& into) {
  const sequence_spec& sequence = tenant.sequence;
  const int end = entry.first_position + entry.token_count;
  const int first = end - entry.logit_rows;
  const int count = std::clamp(sequence.prompt_length - 1 - first, 0, entry.logit_rows);
  for (int position = first; position < first + count; ++position) {
    into.outputs.push_back({.row = into.rows() - (end - position),
                            .params = &sequence.scoring,
                            .slot = entry.slot.index,
                            .generation = entry.slot.generation,
                            .given_token = sequence.tokens[position + 1]});
  }
  tenant.pending_scores += count;
  return count;
}

void slot_table::add_outputs(const plan_entry& entry, slot_tenant& tenant, batch& into) {
  ++tenant.pending_tokens;
  into.has_late_masks = into.has_late_masks || tenant.guide.has_value();
  tenant.last_output = static_cast<int>(into.outputs.size());
  const sequence_spec& sequence = tenant.sequence;
  const std::span tokens(entry.draft.empty() ? sequence.tokens : tenant.draft.sequence);
  for (int row = into.rows() - 1 - tenant.draft.tokens; row < into.rows(); ++row) {
    into.outputs.push_back({.row = row,
                            .params = &sequence.sampling,
                            .earlier_tokens = tokens.first(into.positions[row]),
                            .prompt_length = sequence.prompt_length,
                            .slot = entry.slot.index,
                            .generation = entry.slot.generation});
  }
}

/// `rows` begin with the draft's next one. A guess whose values are not finite may spoil the rows
/// before it, since a weight of 0 does not cancel NaN. So a row without a token does not count, and
/// is computed again: if it was the first, then without a draft.
bool slot_table::survives_draft(slot_tenant& tenant, std::span<const sampled_token> rows) {
  open_draft& draft = tenant.draft;
  if (rows.front().token == no_token) {
    TROUPE_ASSERT(draft.read_rows == 0);
    tenant.wasted_outputs = std::exchange(draft.tokens, 0);
    --tenant.pending_tokens;
    tenant.has_chosen = false;
    return false;
  }
  if (draft.read_rows < draft.usable_tokens && rows[1].token == no_token) {
    draft.usable_tokens = draft.read_rows;
  }
  return true;
}

/// The verifier. A row chooses the very token that it would without a draft, so the next row counts
/// just if its guess was that token.
draft_verdict slot_table::judge(slot_tenant& tenant, token_id chosen) {
  open_draft& draft = tenant.draft;
  if (draft.tokens == 0) {
    return {};
  }
  const int row = draft.read_rows++;
  const draft_verdict verdict{
      .checked_tokens = row == 0 ? draft.tokens : 0,
      .is_accepted =
          row < draft.usable_tokens && draft.sequence[tenant.sequence.tokens.size()] == chosen,
      .is_predicted = draft.is_predicted};
  if (!verdict.is_accepted) {
    tenant.wasted_outputs = std::exchange(draft.tokens, 0) - row;
  }
  return verdict;
}

/// A step's scores for one sequence go in one report.
void slot_table::accept_score(int slot, sampled_token score, step_outcome& into) {
  slot_tenant& tenant = *slots_[slot].tenant;
  --tenant.pending_scores;
  if (into.reports.empty() || into.reports.back().slot != slot) {
    into.reports.push_back({slot, {.sequence = tenant.sequence.id}});
  }
  into.reports.back().report.scores.push_back(std::move(score));
}

void slot_table::accept_token(int slot, sampled_token token, step_outcome& into) {
  auto& tenant = slots_[slot].tenant;
  sequence_spec& sequence = tenant->sequence;
  if (sequence.pooled.is_set) {
    token.token = stand_in_for(token.hidden_state);
  }
  const draft_verdict verdict = judge(*tenant, token.token);
  sequence.tokens.push_back(token.token);
  tenant->pending_tokens -= verdict.is_accepted ? 0 : 1;
  tenant->has_chosen = true;
  const finish_reason finish = finish_of(sequence);
  const bool is_last = finish != finish_reason::none || token.token == no_token;
  const guide_fault fault =
      tenant->guide ? fault_of(*tenant->guide, token.token) : guide_fault::none;
  into.result.tokens.push_back({sequence.id, token.token, is_last, verdict.is_accepted});
  into.reports.push_back(
      {slot, {sequence.id, std::move(token), finish, tenant->steps, fault, {}, verdict}});
  tenant->has_ended = is_last;
}

}  // namespace troupe
