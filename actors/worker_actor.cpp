#include "actors/worker_actor.hpp"

#include <caf/scoped_actor.hpp>
#include <caf/send.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <caf/typed_response_promise.hpp>
#include <deque>
#include <optional>
#include <thread>
#include <utility>

#include "actors/rank_runner.hpp"
#include "base/time_slice.hpp"
#include "engine/round_table.hpp"

namespace troupe {
namespace {

/// On a busy core, a thread that yields is gone for longer than a GPU's step, and one that sleeps
/// is back in time. The kernel adds up to 50 µs.
constexpr auto nap = std::chrono::microseconds(20);

/// Repeats its leader's calls on a runner of its own. Both then make the same batches, which a plan
/// from the scheduler could not ensure: a release may overtake that on one rank and not on another.
class follower final : public follower_actor::base {
public:
  follower(caf::actor_config& config, const rank_setup& setup)
      : follower_actor::base(config), runner_(setup) {}

  behavior_type make_behavior() override {
    set_exception_handler(report_worker_failure);
    set_exit_handler([this](caf::exit_msg& notice) {
      runner_.drain();
      quit(std::move(notice.reason));
    });
    return {
        [this](step_submission& next) {
          if (follows()) {
            runner_.submit(std::move(next.plan), next.round);
          }
        },
        [this](step_collection) {
          if (follows()) {
            runner_.collect_and_count();
          }
        },
        [this](const slot_release& ended) {
          for (const slot_ref slot : ended.slots) {
            runner_.release(slot);
          }
        },
        [this](const adapter_order& order) { return runner_.set_adapter(order); },
        [this](worker_return) { return runner_.return_to_work(); },
    };
  }

private:
  /// A rank that fails aborts its team, and the leader hears of it from its own device.
  bool follows() const { return !runner_.has_failure(); }

  rank_runner runner_;
};

class leader final : public worker_actor::base {
public:
  leader(caf::actor_config& config, const rank_setup& setup, std::vector<follower_actor> followers,
         const speculation_settings& speculation, draft_model* draft, bool mostly_waits)
      : worker_actor::base(config),
        runner_(setup),
        followers_(std::move(followers)),
        streams_(setup.slots),
        mostly_waits_(mostly_waits) {
    if (speculation.is_on()) {
      runner_.speculate(speculation, draft);
    }
  }

  behavior_type make_behavior() override {
    set_exception_handler(report_worker_failure);
    set_exit_handler([this](caf::exit_msg& notice) {
      runner_.drain();
      quit(std::move(notice.reason));
    });
    if (mostly_waits_) {
      shorten_time_slice(worker_slice);
    }
    for (const follower_actor& other : followers_) {
      link_to(other);
    }
    return {
        [this](step_order& order) { return take(std::move(order)); },
        [this](step_check) { check_steps(); },
        [this](const slot_release& ended) { release(ended); },
        [this](const team_roster& team) { join(team); },
        [this](const adapter_order& order) { return change_adapter(order); },
        [this](worker_return) { return return_to_work(); },
        [this](const round_bid& heard) {
          rounds_.hear(heard.replica, heard.bid);
          advance();
        },
    };
  }

  void on_exit() override {
    streams_.clear();
    waiting_.clear();
    promises_.clear();
    followers_.clear();
    other_leaders_.clear();
  }

private:
  using step_promise = caf::typed_response_promise<step_result>;

  struct waiting_step {
    step_order order;
    std::optional<step_promise> promise;  ///< None if it only keeps other replicas company.
  };

  void join(const team_roster& team) {
    for (int replica = 0; replica < std::ssize(team.leaders); ++replica) {
      if (team.leaders[replica].id() == id()) {
        replica_ = replica;
      } else {
        other_leaders_.push_back(caf::actor_cast<worker_actor>(team.leaders[replica]));
        link_to(other_leaders_.back());
      }
    }
    rounds_ = round_table(static_cast<int>(team.leaders.size()), replica_);
  }

  step_promise take(step_order order) {
    step_promise promise = make_response_promise<step_result>();
    waiting_.push_back({std::move(order), promise});
    advance();
    return promise;
  }

  /// With room for another step, it looks at the device and at its mailbox in turn: blocking on
  /// either would hold up what the other brings.
  void advance() {
    for (;;) {
      while (runner_.should_collect()) {
        collect();
      }
      if (!rounds_.has_bid() && (!waiting_.empty() || rounds_.is_called())) {
        bid();
      }
      if (!rounds_.is_complete()) {
        break;
      }
      submit(rounds_.close());
    }
    if (runner_.has_open_steps() && !std::exchange(check_is_due_, true)) {
      send(worker_actor(this), step_check{});
    }
  }

  void check_steps() {
    check_is_due_ = false;
    // The scheduler may need this core to make the plan that the worker is looking out for.
    if (expects_plan_) {
      std::this_thread::sleep_for(nap);
    } else {
      std::this_thread::yield();
    }
    advance();
  }

  void bid() {
    if (waiting_.empty()) {
      waiting_.emplace_back();
    }
    const step_round own = round_of(waiting_.front().order.plan);
    rounds_.hear(replica_, own);
    for (const worker_actor& other : other_leaders_) {
      send(other, round_bid{replica_, own});
    }
  }

  void submit(step_round agreed) {
    auto [order, promise] = std::move(waiting_.front());
    waiting_.pop_front();
    for (std::size_t i = 0; i < order.streams.size(); ++i) {
      streams_.at(order.plan.starts.at(i).slot.index) = std::move(order.streams[i]);
    }
    promises_.push_back(std::move(promise));
    // A replica on its own can leave out what has ended since the plan was made.
    const step_round round = other_leaders_.empty() ? step_round{} : agreed;
    for (const follower_actor& other : followers_) {
      send(other, step_submission{order.plan, round});
    }
    runner_.submit(std::move(order.plan), round);
  }

  void collect() {
    tell_followers(step_collection{});
    step_outcome outcome = runner_.collect_and_count();
    expects_plan_ = runner_.has_open_steps();
    // The scheduler first: it plans the next step while the tokens go out, and has to know of them
    // before a stream turns its beams.
    if (auto& promise = promises_.front()) {
      promise->deliver(std::move(outcome.result));
    }
    promises_.pop_front();
    for (auto& [slot, token] : outcome.reports) {
      send(streams_[slot], std::move(token));
    }
  }

  void release(const slot_release& ended) {
    tell_followers(ended);
    for (const slot_ref slot : ended.slots) {
      runner_.release(slot);
      if (!runner_.is_occupied(slot.index)) {
        streams_[slot.index] = nullptr;
      }
    }
  }

  error_info change_adapter(const adapter_order& order) {
    // The slot's last sequences have been released, so only open steps can still name it.
    while (order.unloads() && runner_.has_open_steps()) {
      collect();
    }
    return on_all_ranks(order, [&] { return runner_.set_adapter(order); });
  }

  error_info return_to_work() {
    // A step that only kept other replicas company may still be open.
    while (runner_.has_open_steps()) {
      collect();
    }
    return on_all_ranks(worker_return{}, [&] { return runner_.return_to_work(); });
  }

  /// Gives the first failure. It may as well wait for its followers, since it can take no step
  /// without them.
  template <class Order, class Obey>
  error_info on_all_ranks(const Order& order, Obey obey) {
    const caf::scoped_actor asker(system(), true);
    const auto ask = [&](const follower_actor& other) {
      return asker->request(other, caf::infinite, order);
    };
    std::vector<decltype(ask({}))> replies;
    std::ranges::transform(followers_, std::back_inserter(replies), ask);
    error_info first = obey();
    const auto note = [&](const error_info& other) {
      if (first.message.empty()) {
        first = other;
      }
    };
    for (auto& reply : replies) {
      reply.receive(note, [&](const caf::error&) {
        note({error_kind::unavailable, "the model has stopped"});
      });
    }
    return first;
  }

  template <class Message>
  void tell_followers(const Message& message) {
    for (const follower_actor& other : followers_) {
      send(other, message);
    }
  }

  rank_runner runner_;
  std::vector<follower_actor> followers_;
  std::vector<worker_actor> other_leaders_;  ///< Of the replicas that step together with this one.
  int replica_ = 0;                          ///< Among those.
  round_table rounds_{1, 0};
  std::vector<stream_actor> streams_;                 ///< By slot.
  std::deque<waiting_step> waiting_;                  ///< For their rounds.
  std::deque<std::optional<step_promise>> promises_;  ///< One for each open step.
  bool mostly_waits_;  ///< For its device, and is not one of the threads that compute.
  bool check_is_due_ = false;
  bool expects_plan_ = false;  ///< Before the open step ends, since that one was planned ahead too.
};

}  // namespace

std::vector<worker_actor> spawn_workers(caf::actor_system& system, placed_model& model,
                                        const served_model& description,
                                        const scheduler_limits& limits, metrics& into) {
  std::vector<worker_actor> leaders;
  team_roster team;
  for (const model_replica& replica : model.replicas) {
    const auto setup_of = [&](std::size_t index) {
      const auto rank = static_cast<int>(leaders.size() * replica.ranks.size() + index);
      into.add_rank(rank);
      return rank_setup{replica.ranks[index].get(),
                        rank,
                        limits.max_running,
                        &into,
                        &description,
                        model.host.get()};
    };
    const rank_setup first = setup_of(0);
    std::vector<follower_actor> followers;
    for (std::size_t index = 1; index < replica.ranks.size(); ++index) {
      followers.push_back(system.spawn<follower, caf::detached>(setup_of(index)));
    }
    leaders.push_back(system.spawn<leader, caf::detached>(first, std::move(followers),
                                                          limits.speculation, replica.draft.get(),
                                                          model.is_on_accelerators));
    team.leaders.push_back(caf::actor_cast<caf::actor>(leaders.back()));
  }
  if (model.is_in_lockstep) {
    for (const worker_actor& each : leaders) {
      caf::anon_send(each, team);
    }
  }
  return leaders;
}

}  // namespace troupe
