#pragma once

#include <span>
#include <vector>

#include "base/backend.hpp"
#include "gpu/kernels/attention.hpp"

namespace troupe::gpu {

/// Divides a step's attention into tasks, once for all layers. A run with few queries, such as a
/// decoded token's or a draft's, is shared among blocks stretch by stretch, while partials last.
class attention_planner {
public:
  attention_planner(const step_limits& limits, std::size_t device_bytes);

  int max_tasks() const { return max_tasks_; }
  /// For each slice.
  int max_partials() const { return max_partials_; }

  /// By micro-batch, and in each the longest first, which evens out the blocks' shares. Valid until
  /// the next call.
  std::span<const attention_task> plan(std::span<const batch_run> runs, int split_row = 0,
                                       std::span<const int> last_seen = {});

private:
  struct sized_task {
    attention_task task;
    int positions;
  };

  void cut_runs(std::span<const batch_run> runs, int split_row);
  void add_stretches(attention_task whole, int places, int first_partial);

  int group_;
  int task_queries_;
  int most_decoded_rows_;  ///< Of a run.
  int max_partials_;
  int max_tasks_;
  std::vector<batch_run> runs_;
  std::vector<sized_task> sized_;
  std::vector<attention_task> tasks_;
};

}  // namespace troupe::gpu
