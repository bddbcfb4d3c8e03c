#pragma once

#include <cuda_runtime.h>

#include "base/operation_params.hpp"
#include "base/step_extent.hpp"
#include "gpu/kernels/kv_view.hpp"
#include "gpu/kernels/step_view.hpp"

namespace troupe::gpu {

/// A query's softmax is made for each stretch of so many positions on its own, and the stretches
/// are then merged in order. It has the same bits whether one block or many do the work.
constexpr int stretch_positions = 512;
static_assert(window_alignment % stretch_positions == 0);

/// The queries of a KV head are a run's tokens times the heads of its group, token by token.
constexpr int warp_queries = 16;
constexpr int attention_warps = 4;

/// The warps of a block each have their own queries. With latent KV they have the same ones, and
/// each a slice of the values.
constexpr int task_queries(const kv_shape& kv) {
  return kv.latent_size > 0 ? warp_queries : attention_warps * warp_queries;
}

constexpr int largest_slice = 128;
/// The padded head size of all latent KV, and of no other.
constexpr int latent_head_size = max_head_size;

/// The head size that the tensor-core kernel computes with, or 0 if it cannot take the cache.
constexpr int padded_head_size(const kv_shape& kv) {
  const int largest_value = kv.latent_size > 0 ? attention_warps * largest_slice : 256;
  if (kv.type == number_type::f32 || kv.value_size() > largest_value) {
    return 0;
  }
  if (kv.latent_size > 0) {
    return latent_head_size;
  }
  return kv.head_size > 128 ? 256 : (kv.head_size > 64 ? 128 : 64);
}

/// Registers hold the sums of so many dimensions. A larger head's values are cut into slices.
constexpr int slice_size(int padded_size) {
  return padded_size < largest_slice ? padded_size : largest_slice;
}

/// Of all KV heads together.
constexpr int value_slices(const kv_shape& kv) {
  if (kv.latent_size > 0) {
    return attention_warps;
  }
  return padded_head_size(kv) > largest_slice ? 2 * kv.heads : kv.heads;
}

/// The floats of a "partial": one warp's softmax over some positions, parked in memory.
constexpr int partial_floats(int padded_size) {
  return warp_queries * (slice_size(padded_size) + 8);
}

/// Work for one block, in each slice.
struct attention_task {
  int first_row = 0;  ///< Of the run, or of its part in one micro-batch.
  int first_query = 0;
  int queries = 0;
  int stretch = absent;   ///< The only one to do; absent for all.
  int first_partial = 0;  ///< Where the tasks that share these queries park their stretches.
};

struct attention_room {
  int blocks = 0;
  float* own_partials = nullptr;     ///< [block][warp]
  float* shared_partials = nullptr;  ///< [partial][slice]
  int* arrivals = nullptr;           ///< [partial][slice]; zero between launches.
};

struct attention_job {
  step_view step;
  kv_view kv;
  tensor_view out;
  tensor_view qkv;
  attention_params params;
  attention_room room;
  row_range rows;  ///< Of the micro-batch.
  int group = out.columns / (kv.shape.heads * kv.shape.value_size());
};

/// The first needs a padded head size, tasks and room.
void enqueue_tiled(cudaStream_t stream, const attention_job& job);
void enqueue_plain(cudaStream_t stream, const attention_job& job);

}  // namespace troupe::gpu
