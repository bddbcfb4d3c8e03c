#include "base/line_writer.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <utility>

namespace troupe {
namespace {

constexpr std::chrono::milliseconds time_to_notice_stop{100};

/// A pipe that has room takes PIPE_BUF bytes without blocking. Making it non-blocking instead
/// would change it for all processes that share it.
std::size_t piece_bytes_for(int target) {
  struct stat status = {};
  return fstat(target, &status) == 0 && S_ISREG(status.st_mode) ? SSIZE_MAX : PIPE_BUF;
}

}  // namespace

line_writer::line_writer(int target) : target_(target), piece_bytes_(piece_bytes_for(target)) {}

bool line_writer::write(std::string line) {
  const std::scoped_lock lock(mutex_);
  if (waiting_.empty()) {
    write_some(line, {});
  } else if (waiting_bytes_ + line.size() > max_waiting_bytes) {
    return false;
  }
  if (!line.empty()) {
    waiting_bytes_ += line.size();
    waiting_.push_back(std::move(line));
    if (!thread_.joinable()) {
      thread_ = std::jthread([this](const std::stop_token& stop) { catch_up(stop); });
    }
    changed_.notify_all();
  }
  return true;
}

bool line_writer::flush(duration patience) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, patience, [this] { return waiting_.empty(); });
}

void line_writer::write_some(std::string& line, std::chrono::milliseconds wait) const {
  pollfd room{.fd = target_, .events = POLLOUT};
  while (!line.empty() && poll(&room, 1, static_cast<int>(std::exchange(wait, {}).count())) > 0) {
    const ssize_t written = ::write(target_, line.data(), std::min(line.size(), piece_bytes_));
    if (written < 0 && (errno == EAGAIN || errno == EINTR)) {
      return;
    }
    // A closed pipe or a full disk loses the line.
    line.erase(0, written < 0 ? line.size() : static_cast<std::size_t>(written));
  }
}

void line_writer::catch_up(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !waiting_.empty(); }) &&
         !stop.stop_requested()) {
    // Only this thread touches the first line, and a deque does not move it.
    std::string& line = waiting_.front();
    const std::size_t bytes_before = line.size();
    lock.unlock();
    write_some(line, time_to_notice_stop);
    lock.lock();
    waiting_bytes_ -= bytes_before - line.size();
    if (line.empty()) {
      waiting_.pop_front();
      changed_.notify_all();
    }
  }
}

}  // namespace troupe
