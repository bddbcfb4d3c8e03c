#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace troupe {

/// Wakes connections on the I/O thread, a few in each of its turns. One step may have a token for
/// thousands. All at once, they would stand before every read and write of a new request.
template <class Connection>
class wake_queue {
public:
  /// `post` runs a job on the I/O thread, behind those that wait there.
  explicit wake_queue(std::function<void(std::function<void()>)> post) : post_(std::move(post)) {}

  /// Any thread may call.
  void push(std::weak_ptr<Connection> sleeper) {
    std::unique_lock lock(mutex_);
    waiting_.push_back(std::move(sleeper));
    if (!std::exchange(is_posted_, true)) {
      lock.unlock();
      post_([this] { wake_some(); });
    }
  }

private:
  /// Their writes take well under a millisecond together.
  static constexpr std::size_t wakes_per_turn = 32;

  void wake_some() {
    std::unique_lock lock(mutex_);
    while (!waiting_.empty() && turn_.size() < wakes_per_turn) {
      turn_.push_back(std::move(waiting_.front()));
      waiting_.pop_front();
    }
    const bool has_more = !waiting_.empty();
    is_posted_ = has_more;
    lock.unlock();
    for (const auto& sleeper : turn_) {
      if (const auto connection = sleeper.lock()) {
        connection->wake();
      }
    }
    turn_.clear();
    if (has_more) {
      post_([this] { wake_some(); });
    }
  }

  std::function<void(std::function<void()>)> post_;
  std::mutex mutex_;
  std::deque<std::weak_ptr<Connection>> waiting_;
  bool is_posted_ = false;
  std::vector<std::weak_ptr<Connection>> turn_;  ///< Only the I/O thread uses it.
};

}  // namespace troupe
