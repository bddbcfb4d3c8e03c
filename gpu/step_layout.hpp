#pragma once

#include <algorithm>
#include <span>

#include "base/backend.hpp"
#include "gpu/kernels/attention.hpp"

namespace troupe::gpu {

inline int reported_alternatives(const sampling_params& params, int vocabulary) {
  return std::min({params.top_logprobs, max_top_logprobs, vocabulary});
}

std::size_t max_mask_table_bytes(const step_limits& limits);

/// Writes what `step_header::masks` points to, and gives the bytes in use.
std::size_t write_mask_table(std::span<std::byte> buffer, std::span<const sample_request> outputs,
                             int vocabulary);

/// Where the parts of a `step_view` lie in one buffer. It follows from the extent alone.
class step_layout {
public:
  explicit step_layout(step_extent extent);

  static std::size_t max_bytes(const step_limits& limits, int max_tasks);

  step_view view(const std::byte* buffer) const;

  /// Fills in the rest of `header`, pads the step to the extent, and gives the bytes in use.
  std::size_t write(std::span<std::byte> buffer, step_header header, const batch& step,
                    std::span<const attention_task> tasks, const step_limits& limits) const;

private:
  step_extent extent_;
  std::size_t rows_offset_;
  std::size_t pool_offset_;
};

}  // namespace troupe::gpu
