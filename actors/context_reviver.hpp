#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "actors/generation_service.hpp"
#include "actors/replica.hpp"

namespace troupe {

/// Gives contexts their KV back, by sending each a request as a client would. It takes one at a
/// time, behind all other work. Windows and the contexts of adapters wait for their clients.
class context_reviver {
public:
  context_reviver(generation_service& service, const replica_list& replicas);

  /// Any thread may call.
  void look_again();

private:
  void work(const std::stop_token& stop);
  void revive(const replica& home, const std::string& id, const std::stop_token& stop);

  generation_service& service_;
  const replica_list& replicas_;
  std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_wanted_ = false;
  std::set<std::string> harmful_;  ///< Their requests have brought the worker down.
  std::jthread thread_;
};

}  // namespace troupe
