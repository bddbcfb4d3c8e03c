#include "client/interruption.hpp"

#include <atomic>
#include <csignal>

namespace troupe {
namespace {

std::atomic<bool> is_interrupted = false;

}  // namespace

void catch_interruptions() {
  struct sigaction action = {};
  action.sa_handler = [](int /*signal*/) { is_interrupted = true; };
  sigaction(SIGINT, &action, nullptr);
}

bool take_interruption() {
  return is_interrupted.exchange(false);
}

}  // namespace troupe
