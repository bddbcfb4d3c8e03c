#pragma once

// What a block of attention keeps in shared memory.

#include "gpu/kernels/attention.hpp"
#include "gpu/kernels/scaled_rows.cuh"
#include "gpu/kernels/shared_tile.cuh"

namespace troupe::gpu {

constexpr int attention_threads = attention_warps * warp_threads;

/// Tiles start at multiples of their length, so a position has the same place in every batch.
template <int HeadSize, template <int, int> class Rows = shared_tile>
struct kv_tile {
  static constexpr int positions = HeadSize > 128 ? 32 : 64;

  Rows<positions, HeadSize> keys;
  Rows<positions, slice_size(HeadSize)> values;
};

template <template <int, int> class Rows>
struct kv_tile<latent_head_size, Rows> {
  static constexpr int positions = 32;

  Rows<positions, latent_head_size> keys;
};

/// Each thread's own, as the tensor cores take them, 16 dimensions to a part.
template <int HeadSize>
struct query_parts {
  static constexpr int count = HeadSize / 16;

  uint4 parts[count][attention_threads];

  __device__ static int first_dimension(int part) { return 16 * part; }
};

/// The warps take the dimensions by turns, and so each has a term of every score.
template <>
struct query_parts<latent_head_size> {
  static constexpr int count = latent_head_size / 16 / attention_warps;
  static constexpr int score_parts = kv_tile<latent_head_size>::positions / 8;

  uint4 parts[count][attention_threads];
  float4 terms[score_parts][attention_threads];

  __device__ static int first_dimension(int part) {
    return 16 * (part * attention_warps + warp_index());
  }

  /// Gives every warp the sums, in the order of the warps. Two calls need a barrier between them.
  __device__ void add_terms(float (&scores)[score_parts][4]) {
#pragma unroll
    for (int part = 0; part < score_parts; ++part) {
      const auto& own = scores[part];
      terms[part][thread_index()] = {own[0], own[1], own[2], own[3]};
    }
    __syncthreads();
#pragma unroll
    for (int part = 0; part < score_parts; ++part) {
      auto& sums = scores[part];
      sums[0] = sums[1] = sums[2] = sums[3] = 0;
#pragma unroll
      for (int warp = 0; warp < attention_warps; ++warp) {
        const float4 term = terms[part][warp * warp_threads + lane_index()];
        sums[0] += term.x;
        sums[1] += term.y;
        sums[2] += term.z;
        sums[3] += term.w;
      }
    }
  }
};

/// At most the 99 KiB that the smallest supported GPU grants a block, all of which latent KV takes.
template <int HeadSize, bool Scaled>
struct block_memory {
  kv_tile<HeadSize> ring[2];
  query_parts<HeadSize> queries;

  __device__ const kv_tile<HeadSize>& numbers_of(int index, number_type /*type*/) {
    return ring[index];
  }
};

/// Codes arrive in tiles of half the size, which leaves room to widen one.
template <int HeadSize>
struct block_memory<HeadSize, true> {
  kv_tile<HeadSize, scaled_tile> ring[2];
  kv_tile<HeadSize> widened;
  query_parts<HeadSize> queries;

  /// The whole block calls it, once nobody reads the last tile any more.
  __device__ const kv_tile<HeadSize>& numbers_of(int index, number_type type) {
    ring[index].keys.template widen<attention_threads>(type, widened.keys);
    if constexpr (HeadSize != latent_head_size) {
      ring[index].values.template widen<attention_threads>(type, widened.values);
    }
    __syncthreads();
    return widened;
  }
};

}  // namespace troupe::gpu
