#include "actors/adapter_loader.hpp"

#include <fmt/core.h>

#include <caf/send.hpp>
#include <condition_variable>

#include "actors/blocking_request.hpp"
#include "base/excerpt.hpp"
#include "base/format_bytes.hpp"
#include "base/log.hpp"
#include "engine/adapter_registry.hpp"
#include "model/peft_adapter.hpp"

namespace troupe {

/// A slot is free once the order to empty it is on its way, since the next load goes the same way.
class adapter_loader::slot_pool {
public:
  slot_pool(int slots, const replica_list& replicas) {
    for (adapter_slot slot = slots - 1; slot >= 0; --slot) {
      free_.push_back(slot);
    }
    for (const replica& each : replicas) {
      schedulers_.push_back(each.scheduler);
    }
  }

  adapter_slot take() {
    // A client may hear of its request's end a moment before the stream lets go.
    constexpr std::chrono::seconds patience{2};
    std::unique_lock lock(mutex_);
    if (!returned_.wait_for(lock, patience, [&] { return !free_.empty(); })) {
      throw error(error_kind::queue_full,
                  "adapters that are loaded, or that requests still use, take all the room of "
                  "--max-loras; try again shortly, or unload one");
    }
    const adapter_slot slot = free_.back();
    free_.pop_back();
    return slot;
  }

  void give_back(adapter_slot slot) {
    const std::scoped_lock lock(mutex_);
    for (const scheduler_actor& scheduler : schedulers_) {
      caf::anon_send(scheduler, adapter_order{slot});
    }
    free_.push_back(slot);
    returned_.notify_one();
  }

  /// No handle of an actor may outlive their system.
  void forget_replicas() {
    const std::scoped_lock lock(mutex_);
    schedulers_.clear();
  }

private:
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<adapter_slot> free_;
  std::vector<scheduler_actor> schedulers_;
};

adapter_loader::adapter_loader(adapter_setup setup, const served_model& model,
                               const replica_list& replicas)
    : setup_(std::move(setup)),
      model_(model),
      replicas_(replicas),
      slots_(std::make_shared<slot_pool>(setup_.limits.slots, replicas)) {}

adapter_loader::~adapter_loader() {
  slots_->forget_replicas();
}

void adapter_loader::load_those_of_the_start() {
  for (const found_adapter& each : setup_.at_start) {
    try {
      place(each);
    } catch (const error& failure) {
      throw refusal_of_adapter(each.name, failure);
    }
  }
}

void adapter_loader::load(const adapter_request& request) {
  check_clients_may_load();
  check_adapter_name(request.name, model_.names);
  const std::scoped_lock lock(loading_);
  const bool is_new = !model_.adapters->find(request.name);
  if (!is_new && !request.replaces) {
    throw error(fmt::format("the adapter '{}' is loaded already; unload it first, or set "
                            "'load_inplace'",
                            request.name),
                "lora_name");
  }
  if (is_new && std::ssize(model_.adapters->list()) >= setup_.most_named) {
    throw error(fmt::format("{} adapters are loaded, and --max-loras allows no more; unload one",
                            setup_.most_named));
  }
  try {
    place({request.name, request.path, find_adapter_files_within(setup_.folder, request.path)});
  } catch (const error& failure) {
    throw refusal_of_adapter(request.name, failure);
  }
}

void adapter_loader::unload(const std::string& name) {
  check_clients_may_load();
  if (!model_.adapters->remove(name)) {
    throw error(error_kind::not_found, fmt::format("there is no adapter {}", in_quotes(name)),
                "lora_name");
  }
  log_info(fmt::format("unloaded the adapter '{}'", name));
}

void adapter_loader::check_clients_may_load() const {
  if (setup_.folder.empty()) {
    throw error(
        "loading and unloading adapters over HTTP is off; start the server with --lora-dir DIR, "
        "the folder to load from");
  }
}

void adapter_loader::place(const found_adapter& found) {
  const peft_adapter stored(found.files, setup_.spec, setup_.limits.rank);
  const caf::cow_tuple<adapter_weights> weights(stored.read());
  served_adapter named{found.name, found.source, digest_of(std::get<0>(weights.data()))};
  // That changes the bits of its KV, and nothing in the model's fingerprint tells.
  named.digest += setup_.is_held_in_f32 ? " f32" : "";
  named.slot = slots_->take();
  // If a rank refuses, the end of this lease has the others unload it.
  const adapter_lease lease(new served_adapter(std::move(named)),
                            [slots = slots_](const served_adapter* left) {
                              slots->give_back(left->slot);
                              delete left;
                            });
  for (const replica& each : replicas_) {
    // One that hangs would never answer.
    if (each.has_failed()) {
      throw error(error_kind::unavailable, each.state->fault());
    }
    if (auto failure = ask<error_info>(each.scheduler, adapter_order{lease->slot, weights});
        !failure.message.empty()) {
      throw error(std::move(failure));
    }
  }
  model_.adapters->add(lease);
  log_info(fmt::format("loaded the adapter '{}', of {} in float32", found.name,
                       format_bytes(static_cast<std::int64_t>(stored.size_bytes()))));
}

}  // namespace troupe
