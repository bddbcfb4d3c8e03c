#pragma once

// Every message between actors. All are plain values, whose fields `serialization.hpp` lists.

#include <caf/actor.hpp>
#include <caf/cow_tuple.hpp>
#include <caf/replies_to.hpp>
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

}  // namespace troupe
