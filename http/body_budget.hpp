#pragma once

#include <cstddef>
#include <memory>

#include "http/shared_budget.hpp"

namespace troupe {

/// The memory of all bodies that are being read, or wait to be parsed. Its last quarter is kept for
/// small ones, so that uploads cannot shut out questions.
class body_budget {
public:
  static constexpr std::size_t small_body_bytes = std::size_t{64} << 10;

  explicit body_budget(std::size_t size_bytes) : bytes_(size_bytes), kept_bytes_(size_bytes / 4) {}

  /// Makes `share` one of `size_bytes`, or else null. Returns whether there was room.
  bool resize(std::shared_ptr<void>& share, std::size_t size_bytes) {
    share.reset();
    share = bytes_.take(size_bytes, size_bytes > small_body_bytes ? kept_bytes_ : 0);
    return share != nullptr;
  }

  bool has_room(std::size_t size_bytes) {
    std::shared_ptr<void> trial;
    return resize(trial, size_bytes);
  }

private:
  shared_budget bytes_;
  std::size_t kept_bytes_;
};

}  // namespace troupe
