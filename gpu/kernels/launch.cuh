#pragma once

#include <algorithm>
#include <cstddef>

#include "gpu/check.hpp"

namespace troupe::gpu {

struct launch_shape {
  dim3 blocks;
  int threads = 0;
  std::size_t shared_bytes = 0;
  /// For a kernel whose launches differ: one must not lower the limit that a graph has counted on.
  std::size_t most_shared_bytes = 0;
};

/// A kernel takes one struct, by value.
template <class Job>
void launch(void (*kernel)(Job), const launch_shape& shape, cudaStream_t stream, const Job& job) {
  if (constexpr std::size_t granted_bytes = 48 << 10; shape.shared_bytes > granted_bytes) {
    check(cudaFuncSetAttribute(
              reinterpret_cast<const void*>(kernel), cudaFuncAttributeMaxDynamicSharedMemorySize,
              static_cast<int>(std::max(shape.shared_bytes, shape.most_shared_bytes))),
          "reserve a kernel's shared memory");
  }
  cudaLaunchConfig_t config = {};
  config.gridDim = shape.blocks;
  config.blockDim = dim3(shape.threads);
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, job), "launch a kernel");
}

}  // namespace troupe::gpu
