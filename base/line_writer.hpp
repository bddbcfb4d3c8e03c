#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

#include "base/time.hpp"

namespace troupe {

/// Writes lines to a descriptor whose reader may be slow or stop, and never waits for that one.
/// What it does not take at once goes out from a thread of the writer's own.
class line_writer {
public:
  static constexpr std::size_t max_waiting_bytes = std::size_t{16} << 20;

  explicit line_writer(int target);

  /// Returns false if the line is lost, because too many wait.
  bool write(std::string line);

  /// Returns whether all lines have gone out in that time.
  bool flush(duration patience);

private:
  /// Removes from the line what has gone out. It waits at most `wait` for room, and only once.
  void write_some(std::string& line, std::chrono::milliseconds wait) const;
  void catch_up(const std::stop_token& stop);

  int target_;
  std::size_t piece_bytes_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::string> waiting_;
  std::size_t waiting_bytes_ = 0;
  std::jthread thread_;  ///< From the first line that has to wait.
};

}  // namespace troupe
