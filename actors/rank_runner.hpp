#pragma once

#include <caf/error.hpp>
#include <caf/sec.hpp>
#include <exception>
#include <map>

#include "actors/messages.hpp"
#include "actors/metrics.hpp"
#include "actors/serialization.hpp"
#include "base/failure_of.hpp"
#include "base/log.hpp"
#include "engine/step_runner.hpp"

namespace troupe {

struct rank_setup {
  language_model* model = nullptr;
  int rank = 0;  ///< Among those of all replicas.
  int slots = 0;
  metrics* meter = nullptr;
  const served_model* description = nullptr;
  worker_host* host = nullptr;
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
  error_info set_adapter(const adapter_order& order) {
    const bool was_filled = adapters_.erase(order.slot) > 0;
    if (has_failure()) {
      return {error_kind::unavailable, "the device has failed"};
    }
    return failure_of([&] {
      if (was_filled) {
        setup_.model->unload_adapter(order.slot);
      }
      if (!order.unloads()) {
        setup_.model->load_adapter(order.slot, order.weights());
        adapters_[order.slot] = setup_.host != nullptr ? order : adapter_order{};
      }
    });
  }

  /// Gives no message if all went well.
  error_info return_to_work() {
    setup_.host->reconnect(setup_.rank);
    start_anew();
    return failure_of([&] {
      for (const auto& [slot, order] : adapters_) {
        setup_.model->load_adapter(slot, order.weights());
      }
    });
  }

  /// The model's memory must not be freed under a running step.
  void drain() {
    while (has_open_steps()) {
      collect();
    }
  }

private:
  rank_setup setup_;
  std::map<adapter_slot, adapter_order> adapters_;  ///< With weights only if they can be lost.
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
