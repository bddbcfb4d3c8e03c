#pragma once

#include <vector>

#include "gpu/handles.hpp"
#include "gpu/kernels/weights_view.hpp"

namespace troupe::gpu {

/// Owns the room that a backend's quantized matrices share. It is allocated as they are loaded, so
/// other models take none, and the KV cache is sized by what is left.
class packed_scratch {
public:
  packed_scratch(cudaStream_t stream, int multiprocessors)
      : stream_(stream), multiprocessors_(multiprocessors) {}

  /// Stays valid as long as this does. `reordered_inputs` is 0 for a matrix without an input order.
  packed_room room_for(int reordered_inputs);

private:
  cudaStream_t stream_;
  int multiprocessors_;
  packed_room room_;
  int reordered_inputs_ = 0;
  std::vector<device_array<std::byte>> memory_;
};

}  // namespace troupe::gpu
