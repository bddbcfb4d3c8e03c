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
  const int group = limits.query_heads / limits.kv.heads;
  const int queries = std::max(task_queries(limits.kv), group);
  const int warps = limits.slots * divide_up(queries, warp_queries) +
                    divide_up(limits.draft_rows * group, warp_queries);
  const std::int64_t useful = std::int64_t{warps} * divide_up(limits.length, stretch_positions);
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
      most_decoded_rows_(1 + std::min(limits.draft_rows, max_draft_tokens)),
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

void attention_planner::add_stretches(attention_task whole, int places, int first_partial) {
  for (int stretch = 0; stretch * stretch_positions < places; ++stretch) {
    sized_.push_back({{whole.first_row, whole.first_query, whole.queries, stretch, first_partial},
                      std::min(stretch_positions, places - stretch * stretch_positions)});
  }
}

std::span<const attention_task> attention_planner::plan(std::span<const batch_run> runs,
                                                        int split_row,
                                                        std::span<const int> last_seen) {
  cut_runs(runs, split_row);
  // Decoded tokens get their partials first, the longest contexts before the others.
  std::ranges::sort(runs_, std::greater{}, [this](const batch_run& run) {
    return std::pair(run.row_count <= most_decoded_rows_, run.end_place());
  });

  sized_.clear();
  int used_partials = 0;
  for (const batch_run& run : runs_) {
    const int queries = run.row_count * group_;
    const bool is_short = queries <= task_queries_ || run.row_count <= most_decoded_rows_;
    for (int first = 0; first < queries; first += task_queries_) {
      const attention_task whole{run.first_row, first, std::min(task_queries_, queries - first)};
      const int token = (first + whole.queries - 1) / group_;
      const int last =
          last_seen.empty() ? run.first_position + token : last_seen[run.first_row + token];
      // The kernel waits for just the stretches that the task's last query sees.
      const int places = run.window.place(last) + 1;
      const int stretches = divide_up(places, stretch_positions);
      const int partials = stretches * divide_up(whole.queries, warp_queries);
      if (is_short && stretches > 1 && used_partials + partials <= max_partials_) {
        add_stretches(whole, places, used_partials);
        used_partials += partials;
      } else {
        sized_.push_back({whole, places});
      }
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
