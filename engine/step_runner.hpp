#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>

#include "base/language_model.hpp"
#include "engine/slot_table.hpp"
#include "engine/speculation/drafter.hpp"

namespace troupe {

/// The worker's core. It keeps up to `max_open_steps` open on a model, and gives their outcomes in
/// order. After each `submit`, and whenever there is time, `collect` while `should_collect`.
///
/// A guided step's masks are made while the device runs its layers: in `submit`, or else in the
/// `collect` of the step ahead, whose tokens they depend on.
///
/// An `error` from the model's `submit` fails that step. One from any other call leaves the state
/// of the device unknown, so it fails every step from then on, and the model is not called again
/// before `start_anew`.
class step_runner {
public:
  /// Only guided sequences need the `description`.
  step_runner(language_model& model, int slots, std::function<time_point()> now,
              const served_model* description = nullptr)
      : model_(model), slots_(slots, description), now_(std::move(now)) {}

  /// From now on, a step's result has offers of drafts.
  void speculate(const speculation_settings& settings, draft_model* model) {
    speculation_ = settings;
    draft_model_ = model;
    drafter_.emplace(settings, model, now_);
  }

  /// The model has been replaced by one that has no open step and holds nothing.
  void start_anew();

  /// With a `round` that has rows, the model takes the step even if the plan has none.
  void submit(step_plan plan, step_round round = {});

  bool has_open_steps() const { return !open_.empty(); }

  /// Whether an open step has failed, or all will.
  bool has_failure() const {
    return !breakdown_.empty() || (!open_.empty() && !open_.back().failure.empty());
  }

  /// Whether the oldest step is done, or there is no room for a plan that waiting could hold up.
  bool should_collect();

  /// Waits for the oldest step.
  step_outcome collect();

  void release(slot_ref slot) { slots_.release(slot); }
  bool is_occupied(int slot) const { return slots_.is_occupied(slot); }

private:
  struct open_step {
    slot_table::roster members;
    int rows = 0;
    bool is_padded = false;
    bool is_on_device = false;  ///< Not if it is empty, or has failed.
    bool awaits_masks = false;
    std::string failure;
    time_point began;
    duration submit_time{};
    draft_terms terms;
    std::vector<block_copy> copies;
  };

  void give_oldest_its_masks();
  bool is_oldest_done();
  duration time_of(const open_step& finished);
  template <class Call>
  void call_unless_broken(Call call);

  language_model& model_;
  slot_table slots_;
  std::function<time_point()> now_;
  speculation_settings speculation_;
  draft_model* draft_model_ = nullptr;
  std::optional<drafter> drafter_;
  batch batch_;  ///< A member so that its memory is reused.
  std::deque<open_step> open_;
  std::string breakdown_;  ///< Why the model is no longer called.
};

}  // namespace troupe
