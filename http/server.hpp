#pragma once

#include <cstdint>
#include <memory>

#include "http/connection_limits.hpp"
#include "http/model_set.hpp"
#include "http/server_options.hpp"

namespace troupe {

class http_server {
public:
  /// Binds and listens at once, so that a port in use, a bad host or a bad certificate throws
  /// `error` before a model loads. Connections wait in the backlog until `run`.
  explicit http_server(server_options options, const connection_limits& limits = {});
  http_server(const http_server&) = delete;
  http_server& operator=(const http_server&) = delete;
  ~http_server();

  std::uint16_t port() const;

  /// Serves on the calling thread until `stop`. On return every stream handle is destroyed, and a
  /// sink that is called later does nothing, even after the server is gone.
  void run(const model_set& models);

  /// Stops taking work, and calls `stop` once the open requests have finished or their time is up.
  /// May be called from any thread, also before `run`.
  void drain();

  /// May be called from any thread, also before `run`. Open requests get an `unavailable` error if
  /// their clients can take it at once.
  void stop();

private:
  class listener;
  std::unique_ptr<listener> listener_;
};

}  // namespace troupe
