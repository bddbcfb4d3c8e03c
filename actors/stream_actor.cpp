#include "actors/stream_actor.hpp"

#include <algorithm>
#include <caf/typed_event_based_actor.hpp>

#include "actors/stream_meter.hpp"

namespace troupe {
namespace {

class stream final : public stream_actor::base {
public:
  stream(caf::actor_config& config, stream_state state, stream_sink sink,
         std::shared_ptr<stream_route> route, metrics* into)
      : stream_actor::base(config),
        state_(std::move(state)),
        sink_(std::move(sink)),
        route_(std::move(route)),
        meter_(*into, state_.arrival()) {}

  behavior_type make_behavior() override {
    if (state_.deadline()) {
      send(stream_actor(this), deadline_check{});
    }
    return {
        // First, since CAF tries them in order.
        [this](token_report& report) {
          meter_.observe_draft(report);
          apply(state_.add_token(std::move(report), now()));
        },
        [this](encoded_request& encoded) { enqueue_sequences(std::move(encoded)); },
        [this](admitted) { apply(state_.accept()); },
        [this](const sequence_started& notice) { apply(state_.start(notice, now())); },
        [this](const sequence_preempted& notice) { apply(state_.preempt(notice, now())); },
        [this](acknowledgement read) { apply(state_.acknowledge(read.deltas, now())); },
        [this](deadline_check) { watch_deadline(); },
        [this](commit_result& kept) { apply(state_.finish_commit(std::move(kept.failure))); },
        [this](error_info& failure) { apply(state_.fail(std::move(failure))); },
    };
  }

  void on_exit() override {
    // However the actor came to its end, the reader hears of it and the scheduler lets go.
    deliver(state_.fail({error_kind::internal, "the request's stream stopped unexpectedly"}));
    sink_ = nullptr;
    scheduler_ = nullptr;
    route_ = nullptr;
  }

private:
  time_point now() { return clock().now(); }

  void enqueue_sequences(encoded_request encoded) {
    scheduler_ = route_->scheduler();
    meter_.observe_limit(encoded.sequences.front());
    state_.assign(encoded.sequences, std::move(encoded.drafts));
    state_.follow(std::move(encoded.plan));
    state_.begin_trace(encoded.sequences, now());
    request(scheduler_, caf::infinite, admission{this, std::move(encoded.sequences)})
        .then([] {},
              [this](const caf::error&) {
                apply(state_.fail({error_kind::unavailable, "the model has stopped"}));
              });
  }

  void watch_deadline() {
    apply(state_.check_deadline(now()));
    if (const auto deadline = state_.deadline()) {
      const auto wait = std::clamp(*deadline - now(), duration::zero(), longest_timer);
      delayed_send(stream_actor(this), wait, deadline_check{});
    }
  }

  void apply(stream_effects&& effects) {
    deliver(std::move(effects));
    if (state_.is_over()) {
      quit();
    }
  }

  void deliver(stream_effects&& effects) {
    if (!effects.withdrawn.empty()) {
      const auto count = static_cast<int>(effects.withdrawn.size());
      send(scheduler_, withdrawal{std::move(effects.withdrawn), std::move(effects.commits)});
      // Only now, so that a request that is routed to this room comes behind the withdrawal.
      route_->finish(count);
    }
    if (scheduler_ && state_.is_over()) {
      route_->free_context_id();
    }
    for (const credit& more : effects.credits) {
      send(scheduler_, more);
    }
    if (effects.turn) {
      send(scheduler_, *std::move(effects.turn));
    }
    for (stream_event& event : effects.events) {
      meter_.observe(event, now());
      sink_(std::move(event));
    }
  }

  stream_state state_;
  stream_sink sink_;
  std::shared_ptr<stream_route> route_;
  scheduler_actor scheduler_;  ///< Null while the route is still the encoder's.
  stream_meter meter_;
};

}  // namespace

stream_actor spawn_stream(caf::actor_system& system, stream_state state, stream_sink sink,
                          std::shared_ptr<stream_route> route, metrics& into) {
  return system.spawn<stream>(std::move(state), std::move(sink), std::move(route), &into);
}

}  // namespace troupe
