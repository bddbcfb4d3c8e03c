#include "base/line_writer.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace troupe {
namespace {

/// A pipe that has room takes PIPE_BUF bytes without blocking. Making it non-blocking instead
/// would change it for all processes that share it.
std::size_t piece_bytes_for(int target) {
  struct stat status = {};
  return fstat(target, &status) == 0 && S_ISREG(status.st_mode) ? SSIZE_MAX : PIPE_BUF;
}

}  // namespace

line_writer::line_writer(int target) : target_(target), piece_bytes_(piece_bytes_for(target)) {}

bool line_writer::write(std::string line) {
  const bool has_room = waiting_.empty() || waiting_bytes_ + line.size() <= max_waiting_bytes;
  if (has_room) {
    waiting_bytes_ += line.size();
    waiting_.push_back(std::move(line));
  }
  const time_point end = steady_clock::now() + patience;
  for (time_point now = end - patience; !waiting_.empty() && now < end; now = steady_clock::now()) {
    is_stalled_ = !write_piece(is_stalled_ ? duration::zero() : end - now);
    if (is_stalled_) {
      break;
    }
  }
  return has_room;
}

void line_writer::flush() {
  while (!waiting_.empty() && write_piece(patience)) {
  }
}

bool line_writer::write_piece(duration wait) {
  pollfd room{.fd = target_, .events = POLLOUT};
  const auto wait_ms = std::chrono::ceil<std::chrono::milliseconds>(wait).count();
  if (poll(&room, 1, static_cast<int>(wait_ms)) <= 0) {
    return false;
  }
  std::string& line = waiting_.front();
  const ssize_t written = ::write(target_, line.data(), std::min(line.size(), piece_bytes_));
  if (written < 0 && (errno == EAGAIN || errno == EINTR)) {
    return false;
  }
  // A closed pipe or a full disk loses the line.
  const std::size_t done = written < 0 ? line.size() : static_cast<std::size_t>(written);
  waiting_bytes_ -= done;
  if (line.erase(0, done).empty()) {
    waiting_.pop_front();
  }
  return true;
}

}  // namespace troupe
