#pragma once

#include <memory>
#include <vector>

#include "base/placed_model.hpp"

namespace troupe {

class turnstile;

/// Has the models of one server take turns on a CPU, where their threads would otherwise spin in
/// each other's way. GPUs are left to their driver, which shares them by time.
class shared_cores {
public:
  explicit shared_cores(int models) : models_(models) {}

  /// From now on the model's steps wait for their turn, unless it is the only one. All models have
  /// the same layout of ranks, and may outlive this.
  void seat(int index, placed_model& model);

private:
  int models_;
  std::vector<std::shared_ptr<turnstile>> by_team_;  ///< Each team has cores of its own.
};

}  // namespace troupe
