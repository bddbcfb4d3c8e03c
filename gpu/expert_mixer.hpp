#pragma once

#include "gpu/handles.hpp"
#include "gpu/kernels/experts.hpp"

namespace troupe::gpu {

/// Queues the kernels of `backend::mix_experts`. Their launches follow from the tensors' shapes
/// alone, so a graph can replay them for any routes.
class expert_mixer {
public:
  /// `expert_tokens` is on the device, with a count for each of the model's experts.
  expert_mixer(cudaStream_t stream, const step_limits& limits, int* expert_tokens);

  void mix(tensor_view out, tensor_view in, tensor_view routes, const expert_params& experts);

  /// `backend::linear_by_head`, with each head as an expert that all rows choose.
  void multiply_by_head(tensor_view out, tensor_view in, const weight_matrix& heads);

private:
  tile_table tiles_for(int rows, int choices, int experts_here) const;
  void multiply(const grouped_job& job);
  grouped_job with_inputs_in_order(grouped_job job);

  cudaStream_t stream_;
  int experts_;
  int max_pairs_;
  int max_tiles_;
  int* expert_tokens_;
  device_array<int> places_;
  device_array<int> input_rows_;
  device_array<row_group> tiles_;
  /// A row for each pair, if experts have an input order. It grows in the first step alone.
  device_tensor reordered_;
};

}  // namespace troupe::gpu
