#pragma once

#include <memory>
#include <mutex>

#include "actors/adapter_setup.hpp"
#include "actors/generation_service.hpp"
#include "actors/replica.hpp"

namespace troupe {

/// Puts adapters on all ranks or on none, and names them in the model's registry. Any thread but an
/// actor's may call. Calls throw `error`, and then leave all as it was.
class adapter_loader {
public:
  adapter_loader(adapter_setup setup, const served_model& model, const replica_list& replicas);
  adapter_loader(const adapter_loader&) = delete;
  adapter_loader& operator=(const adapter_loader&) = delete;
  ~adapter_loader();

  void load_those_of_the_start();

  // For clients.
  void load(const adapter_request& request);
  void unload(const std::string& name);

  int most_named() const { return setup_.most_named; }

private:
  class slot_pool;

  void check_clients_may_load() const;
  void place(const found_adapter& found);

  adapter_setup setup_;
  const served_model& model_;
  const replica_list& replicas_;
  std::shared_ptr<slot_pool> slots_;  ///< Leases may outlive the loader.
  std::mutex loading_;                ///< So the host holds one adapter's weights at a time.
};

}  // namespace troupe
