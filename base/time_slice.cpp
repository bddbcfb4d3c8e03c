#include "base/time_slice.hpp"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace troupe {
namespace {

/// The kernel's `sched_attr`, which glibc declares only from 2.41 on.
struct thread_scheduling {
  std::uint32_t size_bytes;
  std::uint32_t policy;
  std::uint64_t flags;
  std::int32_t nice;
  std::uint32_t priority;
  std::uint64_t runtime_ns;
  std::uint64_t deadline_ns;
  std::uint64_t period_ns;
};

}  // namespace

void shorten_time_slice(std::chrono::microseconds slice) {
  // A policy or a nice value that the server was started with stays, and a refusal does no harm.
  if (thread_scheduling own{};
      syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) == 0 && own.policy == SCHED_OTHER) {
    own.runtime_ns = std::chrono::nanoseconds(slice).count();
    syscall(SYS_sched_setattr, 0, &own, 0);
  }
}

}  // namespace troupe
