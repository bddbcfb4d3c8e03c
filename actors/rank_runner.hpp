#pragma once

#include <caf/error.hpp>
#include <caf/sec.hpp>
#include <exception>
#include <set>

#include "actors/metrics.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "engine/step_runner.hpp"

namespace troupe {

struct rank_setup {
  language_model* model = nullptr;
  int rank = 0;  ///< Among those of all replicas.
  int slots = 0;
  metrics* meter = nullptr;
  const served_model* description = nullptr;
};

/// What a leader and its followers have in common.
class rank_runner : public step_runner {
public:
  explicit rank_runner(const rank_setup& setup)
      : step_runner(*setup.model, setup.slots, steady_clock::now, setup.description),
        setup_(setup) {}

  step_outcome collect_and_count() {
    step_outcome outcome = collect();
    if (outcome.result.failure.empty()) {
      setup_.meter->record_rank_step(setup_.rank, outcome.result.computed_tokens,
                                     setup_.model->take_expert_tokens());
    }
    return outcome;
  }

  /// Without updates, the slot is emptied if it was filled. Gives no message if all went well.
  error_info set_adapter(adapter_slot slot, const adapter_weights& weights) {
    if (has_failure()) {
      return {error_kind::unavailable, "the device has failed"};
    }
    try {
      if (filled_slots_.contains(slot)) {
        setup_.model->unload_adapter(slot);
        filled_slots_.erase(slot);
      }
      if (!weights.updates.empty()) {
        setup_.model->load_adapter(slot, weights);
        filled_slots_.insert(slot);
      }
    } catch (const error& cause) {
      return cause.info();
    } catch (const std::bad_alloc&) {
      return {error_kind::unavailable, "there is too little memory"};
    }
    return {};
  }

  /// The model's memory must not be freed under a running step.
  void drain() {
    while (has_open_steps()) {
      collect();
    }
  }

private:
  rank_setup setup_;
  std::set<adapter_slot> filled_slots_;
};

inline caf::error report_worker_failure(std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& cause) {
    log_error(std::string("a worker has failed; restart the server: ") + cause.what());
  }
  return caf::sec::runtime_error;
}

}  // namespace troupe
