#pragma once

#include <chrono>

namespace troupe {

/// Tells the kernel that the calling thread works for about `slice` at a time. If that is less than
/// the usual 0.7 to 3 ms, it gets a busy core sooner when it wakes, but no larger share of one.
/// Threads that it starts later inherit that. It takes no privilege, and does nothing before
/// Linux 6.12.
void shorten_time_slice(std::chrono::microseconds slice);

/// For the scheduler and the cache manager, which must answer within one step of a GPU.
constexpr std::chrono::microseconds planner_slice{200};
constexpr std::chrono::microseconds worker_slice{500};

}  // namespace troupe
