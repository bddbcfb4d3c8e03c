#pragma once

// The operations that treat each row on its own. `backend` says what they do.

#include <cuda_runtime.h>

#include "base/backend.hpp"
#include "gpu/kernels/kv_view.hpp"
#include "gpu/kernels/step_view.hpp"
#include "gpu/kernels/weights_view.hpp"

namespace troupe::gpu {

struct embed_job {
  step_view step;
  tensor_view out;
  weights_view table;
  embed_params params;
};

struct rotations_job {
  step_view step;
  tensor_view out;
  tensor_view rebased;
  rotation_params rope;
};

struct normalize_job {
  tensor_view out;
  tensor_view residual;
  tensor_view update;
  norm_params norm;
};

struct soft_cap_job {
  tensor_view rows;
  float limit;
};

struct heads_job {
  step_view step;
  kv_view kv;
  tensor_view qkv;
  head_params params;
  row_range rows;  ///< Of the micro-batch.
};

struct select_job {
  step_view step;
  tensor_view out;
  tensor_view in;
  int first_output;
};

struct join_job {
  tensor_view out;
  tensor_view parts;
};

void enqueue(cudaStream_t stream, const embed_job& job);
void enqueue(cudaStream_t stream, const rotations_job& job);
void enqueue(cudaStream_t stream, const normalize_job& job);
void enqueue(cudaStream_t stream, const soft_cap_job& job);
void enqueue(cudaStream_t stream, const heads_job& job);
void enqueue(cudaStream_t stream, const select_job& job);
void enqueue(cudaStream_t stream, const join_job& job);

/// Fails if the module has no machine code for the current device.
cudaError_t probe_kernels();

}  // namespace troupe::gpu
