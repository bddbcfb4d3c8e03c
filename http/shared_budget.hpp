#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace troupe {

/// An amount of which requests hold shares. One thread takes them, and any may drop one.
class shared_budget {
public:
  explicit shared_budget(std::size_t amount)
      : free_(std::make_shared<std::atomic<std::size_t>>(amount)) {}

  /// Null unless `to_leave` stays free after it. The share returns when its last copy is gone.
  std::shared_ptr<void> take(std::size_t amount, std::size_t to_leave = 0) {
    if (amount + to_leave > *free_) {
      return nullptr;
    }
    *free_ -= amount;
    return {free_.get(), [free = free_, amount](void* /*counter*/) { *free += amount; }};
  }

private:
  std::shared_ptr<std::atomic<std::size_t>> free_;
};

}  // namespace troupe
