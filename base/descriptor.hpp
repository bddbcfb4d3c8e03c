#pragma once

#include <unistd.h>

#include <utility>

namespace troupe {

/// Closes it in the end.
class descriptor {
public:
  explicit descriptor(int number) : number_(number) {}
  descriptor(descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  descriptor& operator=(descriptor&&) = delete;
  ~descriptor() {
    if (number_ >= 0) {
      close(number_);
    }
  }

  int number() const { return number_; }

private:
  int number_;
};

}  // namespace troupe
