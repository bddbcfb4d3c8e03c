#pragma once

#include <array>
#include <span>
#include <vector>

#include "gpu/handles.hpp"

namespace troupe::gpu {

/// Brings the rows that outputs ask for to the host. Few requests want any, so the memory for a
/// kind of them is pinned at its first use. Steps go by their numbers.
class readout_rooms {
public:
  explicit readout_rooms(cudaStream_t stream) : stream_(stream) {}

  void begin(std::size_t step, std::span<const sample_request> outputs);
  bool is_wanted(std::size_t step) const;
  void fetch(std::size_t step, tensor_view rows, const readout_params& params);

  /// Once the step is done.
  void deliver(std::size_t step, std::span<sampled_token> choices);

private:
  struct room {
    readout_kind kind;
    std::array<std::vector<int>, max_open_steps> outputs;  ///< That want a row, by open step.
    pinned_array<std::byte> memory;
    tensor_view rows;
    float scale = 1;

    tensor_view row(std::size_t step, std::size_t index) const;
  };

  cudaStream_t stream_;
  std::array<room, 2> rooms_{room{readout_kind::logits}, room{readout_kind::hidden_state}};
};

}  // namespace troupe::gpu
