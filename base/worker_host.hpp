#pragma once

#include <optional>
#include <stop_token>
#include <string>

namespace troupe {

struct worker_loss {
  std::string cause;
  bool is_doubtful = false;  ///< Whether its steps are to blame, as when it was killed or frozen.
  int replica = -1;  ///< The one whose step failed or hung, if no other can have caused that.
};

/// Keeps a model's ranks in a process that can be replaced. Any failure of a rank loses all of
/// them, with their KV and their adapters, and their calls throw until they have reconnected.
class worker_host {
public:
  virtual ~worker_host() = default;

  // One thread makes these two calls. Both return soon after a stop.

  virtual std::optional<worker_loss> await_loss(std::stop_token stop) = 0;
  /// Loads the model into a new process. No step may be submitted meanwhile. Throws `error`.
  virtual void start_anew(std::stop_token stop) = 0;

  /// Kills the process, which fails its open steps. Not beside `start_anew`.
  virtual void abandon() = 0;

  /// The rank, among those of all replicas, forgets its open steps and goes on in the latest
  /// process. Only its own worker may call.
  virtual void reconnect(int rank) = 0;
};

}  // namespace troupe
