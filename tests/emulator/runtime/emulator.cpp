#include "tests/emulator/emulator.hpp"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "base/error.hpp"
#include "tests/emulator/runtime/complaints.hpp"
#include "tests/emulator/runtime/machine.hpp"

namespace troupe::emulator {

namespace {

std::mutex mutex;
std::optional<machine> the_machine;
std::string latest_complaint;

void say(const char* message) {
  std::fprintf(stderr, "CUDA emulator: %s\n", message);
}

settings settings_from_environment() {
  const char* const text = std::getenv("TROUPE_EMULATOR");
  try {
    return parse_settings(text != nullptr ? text : "");
  } catch (const error& failure) {
    // A status could pass for a missing GPU, and a test would go on without the emulator.
    say(failure.what());
    std::_Exit(EXIT_FAILURE);
  }
}

machine& started_machine() {
  return the_machine ? *the_machine : the_machine.emplace(settings_from_environment());
}

}  // namespace

void reset(const settings& chosen) {
  const std::lock_guard lock(mutex);
  the_machine.emplace(chosen);
  latest_complaint.clear();
  this_host_thread() = {};
}

counters read_counters() {
  const std::lock_guard lock(mutex);
  return started_machine().counted;
}

void watch_launches(launch_watcher watcher) {
  const std::lock_guard lock(mutex);
  started_machine().watcher = std::move(watcher);
}

std::string last_complaint() {
  const std::lock_guard lock(mutex);
  return latest_complaint;
}

void complain(const fault& found) {
  if (!found.complaint.empty()) {
    latest_complaint = found.complaint;
    say(found.complaint.c_str());
  }
}

void let_others_call() {
  mutex.unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(200));
  mutex.lock();
}

host_thread& this_host_thread() {
  thread_local host_thread state;
  return state;
}

cudaError_t api_call(const std::function<void(machine&)>& body) {
  const std::lock_guard lock(mutex);
  try {
    body(started_machine());
    return cudaSuccess;
  } catch (const fault& found) {
    complain(found);
    if (found.code != cudaErrorNotReady) {
      this_host_thread().last_error = found.code;
    }
    return found.code;
  }
}

}  // namespace troupe::emulator
