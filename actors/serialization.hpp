#pragma once

// What CAF has to know of a message to send it: its fields, and an id for its type.

#include <caf/meta/type_name.hpp>
#include <caf/type_id.hpp>
#include <memory>
#include <vector>

#include "actors/messages.hpp"

namespace troupe {

/// Lists a type's fields for CAF, as members of `x`.
#define TROUPE_FIELDS(type, ...)                                          \
  template <class Inspector>                                              \
  auto inspect(Inspector& visit, [[maybe_unused]] struct type& x) {       \
    return visit(caf::meta::type_name(#type) __VA_OPT__(, ) __VA_ARGS__); \
  }

TROUPE_FIELDS(error_info, x.kind, x.message, x.param)
TROUPE_FIELDS(token_bias, x.token, x.bias)
TROUPE_FIELDS(penalties, x.repetition, x.frequency, x.presence)
TROUPE_FIELDS(row_readouts, x.logits, x.hidden_state)
TROUPE_FIELDS(sampling_params, x.logit_bias, x.penalty, x.temperature, x.min_p, x.top_k, x.top_p,
              x.seed, x.top_logprobs, x.readouts)
TROUPE_FIELDS(token_logprob, x.token, x.logprob)
TROUPE_FIELDS(sampled_token, x.token, x.logprob, x.top, x.rank, x.logits, x.hidden_state,
              x.log_total)
TROUPE_FIELDS(sequence_id, x.stream, x.choice)
TROUPE_FIELDS(draft_token, x.token, x.chance)
TROUPE_FIELDS(draft_offer, x.sequence, x.length, x.tokens, x.is_predicted)
TROUPE_FIELDS(draft_terms, x.least_chance, x.tokens, x.seconds, x.row_seconds)
TROUPE_FIELDS(draft_verdict, x.checked_tokens, x.is_accepted, x.is_predicted)
TROUPE_FIELDS(image_mark, x.position, x.digest)
TROUPE_FIELDS(cache_scope, x.salt, x.private_name, x.adapter, x.images, x.owner, x.unowned_tokens)
TROUPE_FIELDS(token_window, x.keep, x.size, x.dropped)
TROUPE_FIELDS(window_ring, x.window, x.block_tokens, x.fixed_blocks)
TROUPE_FIELDS(window_need, x.shape, x.revision, x.max_length)
TROUPE_FIELDS(context_label, x.id, x.lifetime)
TROUPE_FIELDS(context_turn, x.tokens, x.messages_json, x.variables_json, x.splits_special_tokens)
TROUPE_FIELDS(context_content, x.tokens, x.turns, x.window)
TROUPE_FIELDS(context_info, x.id, x.tokens, x.time_left, x.window, x.adapter)
TROUPE_FIELDS(context_snapshot, x.content, x.scope, x.revision, x.kv_tokens, x.blocks)
TROUPE_FIELDS(context_commit, x.sequence, x.label, x.revision, x.scope, x.content)
TROUPE_FIELDS(commit_result, x.sequence, x.failure)
TROUPE_FIELDS(context_command, x.verb, x.id, x.label, x.tokens, x.content, x.hold)
TROUPE_FIELDS(context_reply, x.failure, x.contexts, x.snapshot, x.hold)
TROUPE_FIELDS(output_constraint, x.kind, x.source, x.param)
TROUPE_FIELDS(reasoning_spec, x.open, x.close, x.is_open, x.closing_tokens, x.budget_tokens)
TROUPE_FIELDS(guide_spec, x.is_constrained, x.constraint, x.reasoning, x.min_tokens, x.allowed,
              x.bad_words)
TROUPE_FIELDS(sequence_owner, x.priority, x.tenant)
TROUPE_FIELDS(pooled_input, x.is_set, x.is_whole, x.sees_ahead, x.token_types)
TROUPE_FIELDS(placed_piece, x.position, x.grid.rows, x.grid.columns)

/// Copies of a message share the features, which never change.
template <class Inspector>
auto inspect(Inspector& visit, placed_image& x) {
  const auto name = caf::meta::type_name("placed_image");
  if constexpr (Inspector::reads_state) {
    return visit(name, x.pieces, x.has_grid_positions, *x.features);
  } else {
    const auto features = std::make_shared<std::vector<float>>();
    x.features = features;
    return visit(name, x.pieces, x.has_grid_positions, *features);
  }
}

TROUPE_FIELDS(sequence_spec, x.id, x.sibling, x.beams, x.owner, x.tokens, x.prompt_length,
              x.max_length, x.end_tokens, x.sampling, x.unscored_rows, x.scoring, x.credit_rows,
              x.guide, x.scope, x.adapter, x.context, x.is_kept, x.window, x.context_revision,
              x.split, x.pooled, x.images, x.prediction)
TROUPE_FIELDS(credit, x.sequence, x.allowed_length)
TROUPE_FIELDS(beam_step, x.parent, x.token)
TROUPE_FIELDS(beam_turn, x.first, x.steps)
TROUPE_FIELDS(sequence_started, x.sequence, x.cached_tokens, x.recomputed_tokens)
TROUPE_FIELDS(sequence_preempted, x.sequence)
TROUPE_FIELDS(slot_ref, x.index, x.generation)
TROUPE_FIELDS(block_copy, x.from, x.to)
TROUPE_FIELDS(slot_start, x.slot, x.sequence, x.earlier_steps, x.copies, x.ring)
TROUPE_FIELDS(plan_entry, x.slot, x.first_position, x.token_count, x.logit_rows, x.new_blocks,
              x.draft, x.is_predicted)
TROUPE_FIELDS(step_plan, x.starts, x.entries, x.terms)
TROUPE_FIELDS(token_report, x.sequence, x.token, x.finish, x.steps, x.fault, x.scores, x.draft)
TROUPE_FIELDS(step_token, x.sequence, x.token, x.is_last, x.is_accepted_guess)
TROUPE_FIELDS(step_result, x.tokens, x.computed_tokens, x.elapsed, x.failure, x.failed,
              x.was_padded, x.offers, x.spoiled, x.has_failed_to_draft)
TROUPE_FIELDS(value_kinds, x.null, x.boolean, x.number, x.structure, x.string, x.is_trimmed)
TROUPE_FIELDS(offered_tool, x.name, x.parameters)
TROUPE_FIELDS(answer_plan, x.reasoning_open, x.reasoning_closes, x.framing, x.begins_in_reasoning,
              x.continues_message, x.call_format, x.tools, x.is_enforced, x.id_seed)
TROUPE_FIELDS(encoded_request, x.sequences, x.drafts, x.plan)
TROUPE_FIELDS(admitted)
TROUPE_FIELDS(acknowledgement, x.deltas)
TROUPE_FIELDS(deadline_check)
TROUPE_FIELDS(admission, x.stream, x.sequences)
TROUPE_FIELDS(withdrawal, x.sequences, x.commits)
TROUPE_FIELDS(last_call)
TROUPE_FIELDS(worker_loss, x.cause, x.is_doubtful, x.replica)
TROUPE_FIELDS(worker_return)
TROUPE_FIELDS(outage_news, x.failure)
TROUPE_FIELDS(low_rank_update, x.layer, x.matrix, x.first_output, x.outputs, x.inputs, x.rank,
              x.scale, x.shrink, x.expand)
TROUPE_FIELDS(adapter_weights, x.updates)
TROUPE_FIELDS(adapter_order, x.slot, x.shared_weights)
TROUPE_FIELDS(context_inquiry, x.id)
TROUPE_FIELDS(context_stock, x.has_id, x.is_full, x.pinned_tokens)
TROUPE_FIELDS(subscription, x.scheduler)
TROUPE_FIELDS(claim_request, x.sequence, x.scope, x.tokens, x.context, x.window, x.split, x.sibling,
              x.priority, x.logit_rows, x.is_kept)
TROUPE_FIELDS(seal_notice, x.sequence, x.length, x.new_tokens)
TROUPE_FIELDS(claim_release, x.sequence, x.will_resume, x.refreshes_tiers)
TROUPE_FIELDS(claim_bequest, x.sequence, x.heir, x.length)
TROUPE_FIELDS(claim_reach, x.sequence, x.length)
TROUPE_FIELDS(cache_order, x.seals, x.commits, x.bequests, x.releases, x.loses_kv, x.growth,
              x.reaches, x.claims, x.wishes)
TROUPE_FIELDS(block_grant, x.sequence, x.blocks)
TROUPE_FIELDS(claim_deferral, x.sequence, x.leader, x.length)
TROUPE_FIELDS(claim_ready, x.sequence, x.cached_tokens, x.loaded_tokens, x.copies, x.ring,
              x.split_tokens, x.writable_length)
TROUPE_FIELDS(claim_failure, x.sequence, x.cause)
TROUPE_FIELDS(cache_news, x.has_more_room, x.is_answer, x.grants, x.reaches, x.deferrals,
              x.failures, x.lack, x.refused, x.ready, x.commits)
TROUPE_FIELDS(named_block, x.block, x.name)
TROUPE_FIELDS(load_result, x.ticket, x.filled_blocks)
TROUPE_FIELDS(transfer_report, x.loads, x.saved, x.missing)
TROUPE_FIELDS(loan_request, x.parent, x.tokens)
TROUPE_FIELDS(block_loan, x.blocks, x.is_next_promised)
TROUPE_FIELDS(step_order, x.plan, x.streams)
TROUPE_FIELDS(step_check)
TROUPE_FIELDS(slot_release, x.slots)
TROUPE_FIELDS(step_round, x.rows, x.only_decodes)
TROUPE_FIELDS(round_bid, x.replica, x.bid)
TROUPE_FIELDS(team_roster, x.leaders)
TROUPE_FIELDS(step_submission, x.plan, x.round)
TROUPE_FIELDS(step_collection)

#undef TROUPE_FIELDS

}  // namespace troupe

CAF_BEGIN_TYPE_ID_BLOCK(troupe_messages, first_custom_type_id)
CAF_ADD_TYPE_ID(troupe_messages, (troupe::encoded_request))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::admitted))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::sequence_started))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::sequence_preempted))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::token_report))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::acknowledgement))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::deadline_check))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::error_info))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::admission))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::withdrawal))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::credit))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::beam_turn))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::subscription))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::cache_order))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::cache_news))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::transfer_report))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::step_order))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::step_result))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::step_check))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::slot_release))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::round_bid))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::team_roster))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::step_submission))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::step_collection))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::commit_result))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::context_command))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::context_reply))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::loan_request))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::block_loan))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::last_call))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::adapter_order))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::context_inquiry))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::context_stock))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::worker_loss))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::worker_return))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::outage_news))
CAF_END_TYPE_ID_BLOCK(troupe_messages)
