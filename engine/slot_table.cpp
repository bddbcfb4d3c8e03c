#include "engine/slot_table.hpp"

#include <algorithm>

#include "base/assert.hpp"

namespace troupe {
namespace {

finish_reason finish_of(const sequence_spec& sequence) {
  if (std::ranges::find(sequence.end_tokens, sequence.tokens.back()) != sequence.end_tokens.end()) {
    return finish_reason::stop;
  }
  return std::ssize(sequence.tokens) >= sequence.max_length ? finish_reason::length
                                                            : finish_reason::none;
}

}  // namespace

bool slot_table::awaits_token(const step_plan& plan) {
  return std::ranges::any_of(plan.entries, [this](const plan_entry& entry) {
    slot_tenant* tenant = find(entry.slot);
    return tenant != nullptr && tenant->guide && tenant->pending_tokens > 0 &&
           tenant->guide->needs_next_token(tenant->sequence);
  });
}

slot_table::roster slot_table::fill_batch(step_plan plan, batch& into) {
  TROUPE_ASSERT(!awaits_token(plan));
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
  for (const plan_entry& entry : plan.entries) {
    slot_tenant* tenant = find(entry.slot);
    if (tenant == nullptr) {
      continue;
    }
    add_run(entry, *tenant, into);
    members.runs.push_back(entry.slot);
    if (entry.logit_rows > 0) {
      add_output(entry, *tenant, into);
      members.outputs.push_back(entry.slot);
    }
  }
  return members;
}

step_outcome slot_table::accept(const roster& members, std::vector<sampled_token> tokens) {
  TROUPE_ASSERT(tokens.size() == members.outputs.size());
  for (const slot_ref slot : members.runs) {
    if (slot_tenant* tenant = find(slot)) {
      ++tenant->steps;
    }
  }
  step_outcome done;
  for (std::size_t output = 0; output < tokens.size(); ++output) {
    if (const slot_ref slot = members.outputs[output]; find(slot) != nullptr) {
      accept_token(slot.index, std::move(tokens[output]), done);
    }
  }
  return done;
}

std::vector<sequence_id> slot_table::evict(const roster& members) {
  std::vector<sequence_id> evicted;
  for (const slot_ref slot : members.runs) {
    if (const slot_tenant* tenant = find(slot)) {
      evicted.push_back(tenant->sequence.id);
      release(slot);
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
  return tenant && tenant->generation == slot.generation ? &*tenant : nullptr;
}

void slot_table::add_run(const plan_entry& entry, slot_tenant& tenant, batch& into) {
  const std::span<const token_id> known = tenant.sequence.tokens;
  const auto length = std::ssize(known) + tenant.pending_tokens;
  const int end = entry.first_position + entry.token_count;
  TROUPE_ASSERT(end <= length && entry.logit_rows == (end == length));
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

void slot_table::add_output(const plan_entry& entry, slot_tenant& tenant, batch& into) {
  const int unknown_tokens = tenant.pending_tokens++;
  tenant.last_output = static_cast<int>(into.outputs.size());
  const sequence_spec& sequence = tenant.sequence;
  into.outputs.push_back({.row = into.rows() - 1,
                          .params = &sequence.sampling,
                          .earlier_tokens = std::span(sequence.tokens).first(into.positions.back()),
                          .prompt_length = sequence.prompt_length,
                          .mask = tenant.guide ? tenant.guide->mask(sequence, unknown_tokens)
                                               : std::span<const std::uint32_t>(),
                          .slot = entry.slot.index,
                          .generation = entry.slot.generation});
}

void slot_table::accept_token(int slot, sampled_token token, step_outcome& into) {
  auto& tenant = slots_[slot].tenant;
  sequence_spec& sequence = tenant->sequence;
  sequence.tokens.push_back(token.token);
  --tenant->pending_tokens;
  const finish_reason finish = finish_of(sequence);
  const bool is_last = finish != finish_reason::none || token.token == no_token;
  const bool is_stuck = token.token == no_token && tenant->guide && tenant->guide->is_stuck();
  into.result.tokens.push_back({sequence.id, token.token, is_last});
  into.reports.push_back({slot, {sequence.id, std::move(token), finish, tenant->steps, is_stuck}});
  if (is_last) {
    tenant.reset();
  }
}

}  // namespace troupe
