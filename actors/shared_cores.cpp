#include "actors/shared_cores.hpp"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "engine/turn_order.hpp"

namespace troupe {

/// A `turn_order` for threads.
class turnstile {
public:
  explicit turnstile(int models) : order_(models) {}

  void enter(int model) {
    std::unique_lock lock(mutex_);
    while (const auto next_try = order_.ask(model, steady_clock::now())) {
      left_.wait_until(lock, *next_try);
    }
  }

  void leave(int model) {
    const std::scoped_lock lock(mutex_);
    order_.leave(model, steady_clock::now());
    left_.notify_all();
  }

private:
  std::mutex mutex_;
  std::condition_variable left_;
  turn_order order_;
};

namespace {

struct seat_of_model {
  std::shared_ptr<turnstile> gate;
  int model = 0;
};

class turn {
public:
  explicit turn(const seat_of_model& seat) : seat_(seat) { seat_.gate->enter(seat_.model); }
  turn(const turn&) = delete;
  turn& operator=(const turn&) = delete;
  ~turn() { seat_.gate->leave(seat_.model); }

private:
  const seat_of_model& seat_;
};

/// A turn lasts from `submit` to `collect`, and so covers late masks. A call that throws ends it.
class seated_rank final : public language_model {
public:
  seated_rank(std::unique_ptr<language_model> rank, seat_of_model seat)
      : rank_(std::move(rank)), seat_(std::move(seat)) {}

  void submit(const batch& step) override {
    const time_point asked = steady_clock::now();
    auto held = turn_ ? std::move(turn_) : std::make_unique<turn>(seat_);
    kept_out_ = steady_clock::now() - asked;
    rank_->submit(step);
    turn_ = std::move(held);
  }

  void choose(const batch& step) override {
    auto held = std::move(turn_);
    rank_->choose(step);
    turn_ = std::move(held);
  }

  /// So the worker collects each step before it submits the next, and the turn comes to an end.
  bool is_done() override { return true; }

  std::vector<sampled_token> collect() override {
    const auto held = std::move(turn_);
    return rank_->collect();
  }

  std::vector<std::int64_t> take_expert_tokens() override { return rank_->take_expert_tokens(); }
  duration time_kept_out() const override { return kept_out_; }
  void load_adapter(adapter_slot slot, const adapter_weights& weights) override {
    rank_->load_adapter(slot, weights);
  }
  void unload_adapter(adapter_slot slot) override { rank_->unload_adapter(slot); }
  block_access& blocks() override { return rank_->blocks(); }

private:
  std::unique_ptr<language_model> rank_;
  seat_of_model seat_;
  std::unique_ptr<turn> turn_;
  duration kept_out_{};
};

/// It runs on its rank's thread, between that one's steps.
class seated_draft final : public draft_model {
public:
  seated_draft(std::unique_ptr<draft_model> draft, seat_of_model seat)
      : draft_(std::move(draft)), seat_(std::move(seat)) {}

  draft_model_limits limits() const override { return draft_->limits(); }

  std::vector<sampled_token> run(const batch& step, const state_source& states) override {
    const turn held(seat_);
    return draft_->run(step, states);
  }

private:
  std::unique_ptr<draft_model> draft_;
  seat_of_model seat_;
};

}  // namespace

// Only a team's first rank waits for the turn. The others come to rest at the step's first
// collective, so no rank can hold a turn while it waits for one that is kept out.
void shared_cores::seat(int index, placed_model& model) {
  if (models_ == 1 || model.is_on_accelerators) {
    return;
  }
  const std::size_t teams = model.is_in_lockstep ? 1 : model.replicas.size();
  for (std::size_t team = 0; team < teams; ++team) {
    if (team == by_team_.size()) {
      by_team_.push_back(std::make_shared<turnstile>(models_));
    }
    const seat_of_model own{by_team_[team], index};
    model_replica& first = model.replicas[team];
    first.ranks.front() = std::make_unique<seated_rank>(std::move(first.ranks.front()), own);
    if (first.draft) {
      first.draft = std::make_unique<seated_draft>(std::move(first.draft), own);
    }
  }
}

}  // namespace troupe
