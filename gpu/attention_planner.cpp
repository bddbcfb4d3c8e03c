#include "gpu/attention_planner.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>

#include "base/arithmetic.hpp"

namespace troupe::gpu {
namespace {

/// A stretch's partial takes about 1/32 of its KV in one layer. So with eight layers or more, there
/// is one for every stretch that the device could cache.
int partials_for(const step_limits& limits, std::size_t device_bytes) {
  const std::size_t partial_bytes = sizeof(float) * partial_floats(padded_head_size(limits.kv));
  const std::size_t affordable = device_bytes / 256 / partial_bytes / value_slices(limits.kv);
  const int queries = std::max(task_queries(limits.kv), limits.query_heads / limits.kv.heads);
  const std::int64_t useful = std::int64_t{limits.slots} * divide_up(queries, warp_queries) *
                              divide_up(limits.length, stretch_positions);
  return static_cast<int>(std::min<std::int64_t>(useful, affordable));
}

/// One may be cut in two by the border between micro-batches.
int most_runs(const step_limits& limits) {
  return limits.slots + 1;
}

}  // namespace

attention_planner::attention_planner(const step_limits& limits, std::size_t device_bytes)
    : group_(limits.query_heads / limits.kv.heads),
      task_queries_(task_queries(limits.kv)),
      max_partials_(partials_for(limits, device_bytes)),
      max_tasks_(limits.rows * group_ / task_queries_ + most_runs(limits) + max_partials_) {
  runs_.reserve(most_runs(limits));
  sized_.reserve(max_tasks_);
  tasks_.reserve(max_tasks_);
}

void attention_planner::cut_runs(std::span<const batch_run> runs, int split_row) {
  runs_.clear();
  for (batch_run run : runs) {
    if (const int before = split_row - run.first_row; before > 0 && before < run.row_count) {
      runs_.emplace_back(run).row_count = before;
      run.first_row += before;
      run.first_position += before;
      run.row_count -= before;
    }
    runs_.push_back(run);
  }
}

void attention_planner::add_stretches(const batch_run& run, int first_partial) {
  const int queries = run.row_count * group_;
  const int stretches = divide_up(run.end_place(), stretch_positions);
  for (int first = 0; first < queries; first += task_queries_) {
    const int count = std::min(task_queries_, queries - first);
    for (int stretch = 0; stretch < stretches; ++stretch) {
      sized_.push_back(
          {{run.first_row, first, count, stretch, first_partial},
           std::min(stretch_positions, run.end_place() - stretch * stretch_positions)});
    }
    first_partial += stretches * divide_up(count, warp_queries);
  }
}

std::span<const attention_task> attention_planner::plan(std::span<const batch_run> runs,
                                                        int split_row,
                                                        std::span<const int> last_seen) {
  cut_runs(runs, split_row);
  // Decoded tokens get their partials first, the longest contexts before the others.
  std::ranges::sort(runs_, std::greater{}, [](const batch_run& run) {
    return std::pair(run.row_count == 1, run.end_place());
  });

  sized_.clear();
  int used_partials = 0;
  for (const batch_run& run : runs_) {
    const int queries = run.row_count * group_;
    const int stretches = divide_up(run.end_place(), stretch_positions);
    const int partials = stretches * divide_up(queries, warp_queries);
    const bool is_short = queries <= task_queries_ || run.row_count == 1;
    if (is_short && stretches > 1 && used_partials + partials <= max_partials_) {
      add_stretches(run, used_partials);
      used_partials += partials;
      continue;
    }
    for (int first = 0; first < queries; first += task_queries_) {
      const int count = std::min(task_queries_, queries - first);
      const int token = (first + count - 1) / group_;
      const int last =
          last_seen.empty() ? run.first_position + token : last_seen[run.first_row + token];
      sized_.push_back({{run.first_row, first, count}, run.window.place(last) + 1});
    }
  }
  std::ranges::sort(sized_, std::greater{}, [split_row](const sized_task& sized) {
    return std::pair(sized.task.first_row < split_row, sized.positions);
  });
  tasks_.resize(sized_.size());
  std::ranges::transform(sized_, tasks_.begin(), &sized_task::task);
  return tasks_;
}

}  // namespace troupe::gpu
