#pragma once

#include <cuda_runtime.h>

#include "base/backend.hpp"
#include "gpu/kernels/step_view.hpp"

namespace troupe::gpu {

struct pool_job {
  step_view step;
  tensor_view out;
  tensor_view in;
  int first_output;
  pooling_kind kind;
};

void enqueue(cudaStream_t stream, const pool_job& job);

}  // namespace troupe::gpu
