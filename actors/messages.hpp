#pragma once

// Every message between actors. All are plain values that serialize.

#include <caf/actor.hpp>
#include <caf/cow_tuple.hpp>
#include <caf/replies_to.hpp>
#include <caf/type_id.hpp>
#include <caf/typed_actor.hpp>
#include <vector>

#include "base/adapter_weights.hpp"
#include "base/batch.hpp"
#include "base/error.hpp"
#include "base/worker_host.hpp"
#include "cache/block_loan.hpp"
#include "cache/cache_order.hpp"
#include "cache/transfer.hpp"
#include "engine/sequence.hpp"
#include "engine/sequence_builder.hpp"
#include "engine/step_plan.hpp"

namespace troupe {

// To a stream.

struct admitted {};

struct acknowledgement {
  int deltas = 0;
};

/// From an actor to itself. A timer keeps its actor's memory until it fires, so a far deadline is
/// approached in hops of `longest_timer`.
struct deadline_check {};
constexpr duration longest_timer = std::chrono::seconds(1);

/// An `error_info` ends the stream with that error.
using stream_actor =
    caf::typed_actor<caf::reacts_to<encoded_request>, caf::reacts_to<admitted>,
                     caf::reacts_to<sequence_started>, caf::reacts_to<sequence_preempted>,
                     caf::reacts_to<token_report>, caf::reacts_to<acknowledgement>,
                     caf::reacts_to<deadline_check>, caf::reacts_to<commit_result>,
                     caf::reacts_to<error_info>>;

// To the scheduler.

/// The stream hears `admitted`, or an `error_info`, before anything else of its sequences.
struct admission {
  stream_actor stream;
  std::vector<sequence_spec> sequences;
};

/// A stream withdraws each of its sequences, however the sequence ended.
struct withdrawal {
  std::vector<sequence_id> sequences;
  std::vector<context_commit> commits;  ///< The stream hears a `commit_result` for each.
};

/// The scheduler plans no more, and sends this back once its steps are done.
struct last_call {};

/// Fills a slot on all of a replica's ranks, or empties it if it brings no updates. It goes through
/// the scheduler, behind the withdrawals of the slot's last sequences. The reply has no message if
/// all went well.
struct adapter_order {
  adapter_slot slot = no_adapter;
  caf::cow_tuple<adapter_weights> shared_weights;  ///< So that no rank needs a copy.

  const adapter_weights& weights() const { return std::get<0>(shared_weights.data()); }
  bool unloads() const { return weights().updates.empty(); }
};
using adapter_handler = caf::replies_to<adapter_order>::with<error_info>;

// The supervisor sends a `worker_loss`, which comes back once the scheduler has let go, and then
// these two.

/// Goes on to all ranks, which reconnect and load their adapters. The reply is as above.
struct worker_return {};
using return_handler = caf::replies_to<worker_return>::with<error_info>;

/// Without a message, the work goes on. With one, all streams end with it.
struct outage_news {
  error_info failure;
};

using scheduler_actor =
    caf::typed_actor<caf::reacts_to<deadline_check>, caf::reacts_to<admission>,
                     caf::reacts_to<withdrawal>, caf::reacts_to<credit>, caf::reacts_to<cache_news>,
                     caf::reacts_to<beam_turn>, caf::replies_to<last_call>::with<last_call>,
                     adapter_handler, caf::replies_to<worker_loss>::with<worker_loss>,
                     return_handler, caf::reacts_to<outage_news>>;

// To the cache manager.

/// Comes before any order, and tells where the news goes.
struct subscription {
  scheduler_actor scheduler;
};

struct context_inquiry {
  std::string id;
};

struct context_stock {
  bool has_id = false;
  bool is_full = false;  ///< Whether it has as many contexts as it may.
  std::int64_t pinned_tokens = 0;
};

using cache_actor = caf::typed_actor<
    caf::reacts_to<subscription>, caf::reacts_to<cache_order>, caf::reacts_to<transfer_report>,
    caf::replies_to<context_command>::with<context_reply>, caf::reacts_to<deadline_check>,
    caf::replies_to<loan_request>::with<block_loan>,
    caf::replies_to<context_inquiry>::with<context_stock>>;

// To the worker.

struct step_order {
  step_plan plan;
  std::vector<stream_actor> streams;  ///< Where the tokens go, for each of the plan's starts.
};

struct slot_release {
  std::vector<slot_ref> slots;
};

/// From the worker to itself, behind whatever else is in its mailbox.
struct step_check {};

struct round_bid {
  int replica = 0;
  step_round bid;
};

/// Comes first, to replicas that step together: the workers of all, in their order.
struct team_roster {
  std::vector<caf::actor> leaders;
};

/// The worker of a replica's first rank, which leads the others.
using worker_actor =
    caf::typed_actor<caf::replies_to<step_order>::with<step_result>, caf::reacts_to<step_check>,
                     caf::reacts_to<slot_release>, caf::reacts_to<round_bid>,
                     caf::reacts_to<team_roster>, adapter_handler, return_handler>;

// From a leader to the workers of its other ranks: all that it does, in its order.

struct step_submission {
  step_plan plan;
  step_round round;  ///< Has no rows unless replicas step together.
};

struct step_collection {};

using follower_actor =
    caf::typed_actor<caf::reacts_to<step_submission>, caf::reacts_to<step_collection>,
                     caf::reacts_to<slot_release>, adapter_handler, return_handler>;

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
TROUPE_FIELDS(worker_loss, x.cause, x.is_doubtful)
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
