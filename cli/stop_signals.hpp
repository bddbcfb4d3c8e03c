#pragma once

#include <functional>
#include <mutex>
#include <thread>

namespace troupe {

/// Handles SIGINT and SIGTERM on a thread of its own. Make it before any other thread, which then
/// inherits the blocked signals. A signal that finds no handler ends the process at once.
class stop_signals {
public:
  stop_signals();
  stop_signals(const stop_signals&) = delete;
  stop_signals& operator=(const stop_signals&) = delete;
  ~stop_signals();

  /// A first SIGTERM or SIGHUP calls `drain`. SIGINT, or a signal after that, calls `stop`. No
  /// handler is then left, so a second Ctrl-C always gets through.
  void handle(std::function<void()> drain, std::function<void()> stop);

private:
  void watch();

  std::mutex mutex_;
  std::function<void()> drain_;
  std::function<void()> stop_;
  bool closing_ = false;
  std::thread watcher_;
};

}  // namespace troupe
