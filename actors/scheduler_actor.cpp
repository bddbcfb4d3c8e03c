#include "actors/scheduler_actor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <caf/typed_event_based_actor.hpp>
#include <caf/typed_response_promise.hpp>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "base/log.hpp"
#include "base/time_slice.hpp"

namespace troupe {
namespace {

class scheduler_shell final : public scheduler_actor::base {
public:
  scheduler_shell(caf::actor_config& config, int replica, const scheduler_limits& limits,
                  cache_actor cache, worker_actor worker, std::optional<duration> longest_step,
                  metrics* into, health* state)
      : scheduler_actor::base(config),
        replica_(replica),
        core_(limits),
        outlives_workers_(limits.outlives_workers),
        cache_(std::move(cache)),
        worker_(std::move(worker)),
        longest_step_(longest_step),
        metrics_(*into),
        health_(*state) {}

  behavior_type make_behavior() override {
    shorten_time_slice(planner_slice);
    link_to(cache_);
    link_to(worker_);
    send(cache_, subscription{this});
    return {
        [this](admission& entry) { admit(std::move(entry)); },
        [this](withdrawal& leaving) { withdraw(std::move(leaving)); },
        [this](const credit& more) {
          if (core_.extend(more)) {
            advance();
          }
        },
        [this](cache_news& news) { hear(std::move(news)); },
        [this](const beam_turn& turn) {
          core_.turn_beams(turn);
          advance();
        },
        [this](deadline_check) { check_steps(); },
        [this](adapter_order& order) -> caf::result<error_info> {
          // From the last call on, the worker is no longer told which sequences have left.
          if (is_closing_) {
            return error_info{error_kind::unavailable, "the model has stopped"};
          }
          return delegate(worker_, std::move(order));
        },
        [this](worker_loss& loss) {
          auto promise = make_response_promise<worker_loss>();
          letting_go_ = promise;
          const bool is_bystander = loss.replica >= 0 && loss.replica != replica_;
          core_.lose_worker(std::move(loss), is_bystander);
          advance();
          return promise;
        },
        [this](worker_return order) -> caf::result<error_info> { return delegate(worker_, order); },
        [this](const outage_news& news) { hear(news); },
        [this](last_call) {
          auto promise = make_response_promise<last_call>();
          last_call_ = promise;
          is_closing_ = true;
          advance();
          return promise;
        },
    };
  }

  void on_exit() override {
    health_.set_fault("the model has stopped; the server's log has the cause");
    for (const auto& [sequence, stream] : streams_) {
      send(stream, error_info{error_kind::unavailable, "the model has stopped"});
    }
    streams_.clear();
    answer_last_call();
    answer_supervisor();
    cache_ = nullptr;
    worker_ = nullptr;
  }

private:
  void admit(admission entry) {
    if (is_hung_) {
      send(entry.stream, error_info{error_kind::internal, health_.fault()});
      return;
    }
    if (std::string fault = outlives_workers_ ? health_.fault() : ""; !fault.empty()) {
      send(entry.stream, error_info{error_kind::unavailable, std::move(fault)});
      return;
    }
    for (const sequence_spec& sequence : entry.sequences) {
      streams_[sequence.id] = entry.stream;
    }
    if (auto refusal = core_.admit(std::move(entry.sequences))) {
      send(entry.stream, *std::move(refusal));
      return;
    }
    send(entry.stream, admitted{});
    advance();
  }

  void withdraw(withdrawal leaving) {
    for (const sequence_id sequence : leaving.sequences) {
      core_.withdraw(sequence);
      if (leaving.commits.empty()) {
        streams_.erase(sequence);
      }
    }
    for (context_commit& order : leaving.commits) {
      core_.commit(std::move(order));
    }
    advance();
  }

  void hear(cache_news news) {
    core_.hear(news);
    for (const claim_failure& failure : news.failures) {
      fail(failure.sequence, failure.cause);
    }
    for (commit_result& result : news.commits) {
      const auto waiting = streams_.extract(result.sequence);
      send(waiting.mapped(), std::move(result));
    }
    advance();
  }

  void hear(const outage_news& news) {
    if (news.failure.message.empty()) {
      core_.regain_worker();
      advance();
      return;
    }
    for (const auto& [sequence, stream] : streams_) {
      send(stream, news.failure);
    }
  }

  void answer_supervisor() {
    if (auto promise = std::exchange(letting_go_, std::nullopt)) {
      promise->deliver(worker_loss{});
    }
  }

  void answer_last_call() {
    if (auto promise = std::exchange(last_call_, std::nullopt)) {
      promise->deliver(last_call{});
    }
  }

  void advance() {
    if (is_closing_) {
      if (open_steps_ == 0) {
        answer_last_call();
      }
      return;
    }
    scheduler_effects effects = core_.advance();
    metrics_.record_load(replica_, core_.load());
    if (!effects.released_slots.empty()) {
      // Urgent, so that it can overtake a queued plan that still holds the sequences.
      send<caf::message_priority::high>(worker_, slot_release{std::move(effects.released_slots)});
    }
    if (!effects.cache.empty()) {
      send(cache_, std::move(effects.cache));
    }
    for (const sequence_preempted& notice : effects.preempted) {
      metrics_.record_preemption();
      send(streams_.at(notice.sequence), notice);
    }
    for (const sequence_started& notice : effects.started) {
      send(streams_.at(notice.sequence), notice);
    }
    for (step_plan& plan : effects.plans) {
      order_step(std::move(plan));
    }
    for (claim_failure& culprit : effects.culprits) {
      log_error(culprit.cause.message);
      fail(culprit.sequence, std::move(culprit.cause));
    }
    if (effects.has_let_go) {
      answer_supervisor();
    }
  }

  void order_step(step_plan plan) {
    step_order order{.plan = std::move(plan)};
    for (const slot_start& start : order.plan.starts) {
      order.streams.push_back(streams_.at(start.sequence.id));
    }
    if (open_steps_++ == 0) {
      oldest_step_began_ = clock().now();
      watch_steps();
    }
    request(worker_, caf::infinite, std::move(order))
        .then([this](const step_result& result) { finish_step(result); },
              [this](const caf::error& failure) { quit(failure); });
  }

  void watch_steps() {
    if (longest_step_ && open_steps_ > 0 && !std::exchange(check_is_due_, true)) {
      delayed_send(scheduler_actor(this), std::min(*longest_step_, longest_timer),
                   deadline_check{});
    }
  }

  /// A leader that hangs, or waits for another that does, cannot say so itself.
  void check_steps() {
    check_is_due_ = false;
    if (open_steps_ == 0 || clock().now() - oldest_step_began_ < longest_step_) {
      watch_steps();
      return;
    }
    is_hung_ = true;
    step_result failure{
        .failure =
            fmt::format("a step has not ended within {:.0f} s; see --distributed-timeout-seconds",
                        to_seconds(clock().now() - oldest_step_began_))};
    std::ranges::copy(std::views::keys(streams_), std::back_inserter(failure.failed));
    announce_failure(failure);
  }

  void finish_step(const step_result& result) {
    --open_steps_;
    is_hung_ = false;
    oldest_step_began_ = clock().now();
    watch_steps();
    if (result.failure.empty()) {
      metrics_.record_step(result.computed_tokens, result.elapsed, core_.prompt_share());
      if (result.computed_tokens > 0 && health_.set_fault({})) {
        log_info("the device works again");
      }
    } else if (!outlives_workers_) {
      announce_failure(result);
    }
    core_.finish_step(result);
    advance();
  }

  void announce_failure(const step_result& result) {
    // First, so that a client that has heard of it finds the server unhealthy.
    if (health_.set_fault(result.failure)) {
      log_error(result.failure);
    }
    for (const sequence_id sequence : result.failed) {
      fail(sequence, {error_kind::internal, result.failure});
    }
  }

  void fail(sequence_id sequence, error_info cause) {
    if (const auto found = streams_.find(sequence); found != streams_.end()) {
      send(found->second, std::move(cause));
    }
  }

  int replica_;
  scheduler core_;
  bool outlives_workers_;
  cache_actor cache_;
  worker_actor worker_;
  std::optional<duration> longest_step_;
  metrics& metrics_;
  health& health_;
  std::map<sequence_id, stream_actor> streams_;
  int open_steps_ = 0;
  time_point oldest_step_began_;
  bool check_is_due_ = false;
  bool is_hung_ = false;
  bool is_closing_ = false;
  std::optional<caf::typed_response_promise<last_call>> last_call_;
  std::optional<caf::typed_response_promise<worker_loss>> letting_go_;
};

}  // namespace

scheduler_actor spawn_scheduler(caf::actor_system& system, int replica,
                                const scheduler_limits& limits, const cache_actor& cache,
                                const worker_actor& worker, std::optional<duration> longest_step,
                                metrics& into, health& state) {
  return system.spawn<scheduler_shell, caf::detached>(replica, limits, cache, worker, longest_step,
                                                      &into, &state);
}

}  // namespace troupe
