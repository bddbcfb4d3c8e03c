#pragma once

#include <span>
#include <vector>

#include "gpu/kernels/adapters.hpp"
#include "gpu/multiplier.hpp"
#include "gpu/uploader.hpp"

namespace troupe::gpu {

/// The adapters on a GPU. They come and go in the order of the steps' stream: `cudaMalloc` and
/// `cudaFree` may wait for a GPU of the team that in turn waits for this rank's next step.
class device_adapters {
public:
  device_adapters(cudaStream_t stream, const step_limits& limits);

  void load(adapter_slot slot, std::span<const matrix_update> updates, uploader& link);
  void unload(adapter_slot slot);

  /// `products` makes the bare sums.
  void multiply(multiplier& products, const product_job& job, const step_view& step,
                const adapter_params& params) const;

private:
  struct stream_releaser {
    cudaStream_t stream;

    void operator()(std::byte* memory) const { cudaFreeAsync(memory, stream); }
  };
  using stream_memory = std::unique_ptr<std::byte, stream_releaser>;

  stream_memory allocate(std::size_t bytes) const;

  cudaStream_t stream_;
  update_table table_;
  device_array<device_update> entries_;
  device_tensor sums_;
  device_tensor shrunk_;
  std::vector<stream_memory> slots_;
};

}  // namespace troupe::gpu
