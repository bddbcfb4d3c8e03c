#pragma once

#include <functional>
#include <mutex>
#include <utility>
#include <vector>

namespace troupe {

/// Carries mail from any thread to one reader. Senders share it, so it can outlive the reader.
/// It sets no bound of its own: a stream sends only as far as it is acknowledged.
template <class Mail>
class inbox {
public:
  /// `wake` is called at most once between two `take`s, and never after `close` has returned.
  explicit inbox(std::function<void()> wake) : wake_(std::move(wake)) {}

  /// The reader is woken once `enough` mail waits.
  void push(Mail mail, std::size_t enough = 1) {
    const std::lock_guard lock(mutex_);
    if (!wake_) {
      return;
    }
    waiting_.push_back(std::move(mail));
    if (waiting_.size() >= enough && !std::exchange(has_woken_, true)) {
      wake_();
    }
  }

  /// Replaces `batch` with all that has come. The two vectors take turns, and keep their memory.
  void take(std::vector<Mail>& batch) {
    batch.clear();
    const std::lock_guard lock(mutex_);
    waiting_.swap(batch);
    has_woken_ = false;
  }

  /// Later mail is dropped.
  void close() {
    const std::lock_guard lock(mutex_);
    wake_ = nullptr;
  }

  bool closed() const {
    const std::lock_guard lock(mutex_);
    return !wake_;
  }

private:
  mutable std::mutex mutex_;
  std::function<void()> wake_;
  std::vector<Mail> waiting_;
  bool has_woken_ = false;
};

}  // namespace troupe
