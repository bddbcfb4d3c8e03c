#pragma once

#include <mutex>
#include <vector>

#include "base/batch.hpp"

namespace troupe {

/// The blocks that nothing has written since their worker was replaced. A save or an export that
/// began before that still names them, and must not read what lies there now. Thread-safe.
class lost_blocks {
public:
  lost_blocks(int blocks, int block_tokens) : blocks_(blocks), block_tokens_(block_tokens) {}

  void lose_all() {
    const std::scoped_lock lock(mutex_);
    is_lost_.assign(blocks_, true);
  }

  bool contains(block_id block) const {
    const std::scoped_lock lock(mutex_);
    return !is_lost_.empty() && is_lost_[block];
  }

  void note_written(block_id block) {
    const std::scoped_lock lock(mutex_);
    if (!is_lost_.empty()) {
      is_lost_[block] = false;
    }
  }

  void note_written(const batch& step) {
    const std::scoped_lock lock(mutex_);
    if (is_lost_.empty()) {
      return;
    }
    for (const block_copy copy : step.copies) {
      is_lost_[copy.to] = false;
    }
    for (const batch_run& run : step.runs) {
      const int first = run.window.place(run.first_position) / block_tokens_;
      for (int entry = first; entry * block_tokens_ < run.end_place(); ++entry) {
        is_lost_[run.blocks[entry]] = false;
      }
    }
  }

private:
  int blocks_;
  int block_tokens_;
  mutable std::mutex mutex_;
  std::vector<bool> is_lost_;  ///< Empty until the first loss.
};

}  // namespace troupe
