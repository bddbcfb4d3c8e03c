#include "cli/stop_signals.hpp"

#include <pthread.h>

#include <csignal>
#include <cstdlib>
#include <utility>

namespace troupe {
namespace {

sigset_t watched_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // Waiting for it would undo nohup.
  if (struct sigaction hangup = {};
      sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler != SIG_IGN) {
    sigaddset(&signals, SIGHUP);
  }
  return signals;
}

}  // namespace

stop_signals::stop_signals() {
  const sigset_t signals = watched_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  watcher_ = std::thread([this] { watch(); });
}

stop_signals::~stop_signals() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    pthread_kill(watcher_.native_handle(), SIGINT);
  }
  watcher_.join();
}

void stop_signals::handle(std::function<void()> drain, std::function<void()> stop) {
  const std::lock_guard lock(mutex_);
  drain_ = std::move(drain);
  stop_ = std::move(stop);
}

void stop_signals::watch() {
  const sigset_t signals = watched_signals();
  for (int signal = 0; sigwait(&signals, &signal) == 0;) {
    const std::lock_guard lock(mutex_);
    if (closing_) {
      return;
    }
    if (!stop_) {
      std::_Exit(128 + signal);
    }
    std::exchange(signal != SIGINT && drain_ ? drain_ : stop_, nullptr)();
  }
}

}  // namespace troupe
