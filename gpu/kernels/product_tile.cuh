#pragma once

// What the tiled products have in common, however their weights are stored.

#include "base/arithmetic.hpp"
#include "gpu/kernels/finish.cuh"
#include "gpu/kernels/shared_tile.cuh"

namespace troupe::gpu {

constexpr int tile_threads = 128;

/// A tile's first of each.
struct tile_place {
  int row;
  int sum;
};

/// Blocks that run together share weights.
template <class Tiling>
__device__ tile_place place_of(int block, int rows) {
  const int row_tiles = divide_up(rows, Tiling::rows);
  return {block % row_tiles * Tiling::rows, block / row_tiles * Tiling::sums};
}

/// Fetches a tile's rows of a group, wherever they lie in the input.
template <class Tile, class Sources = typename Tile::template own_sources<tile_threads>>
class gathered_inputs {
public:
  __device__ gathered_inputs(const grouped_job& job, const row_group& group, int first_row)
      : in_(job.all.in), sources_([&](int row) {
          return first_row + row < group.rows ? job.input_row(group, first_row + row) : -1;
        }) {}

  __device__ void operator()(Tile& tile, int column) const {
    tile.template gather<tile_threads>(sources_,
                                       static_cast<const std::uint16_t*>(in_.data) + column,
                                       in_.columns, in_.columns - column);
  }

private:
  tensor_view in_;
  Sources sources_;
};

/// Calls `fetch(round, stage)` ahead of `multiply(round, stage)`, so that all other stages are
/// being filled while one is multiplied. Afterwards, shared memory is free.
template <int Stages, class Fetch, class Multiply>
__device__ void run_rounds(int rounds, Fetch fetch, Multiply multiply) {
  const auto start = [&](int round, int stage) {
    if (round < rounds) {
      fetch(round, stage);
    }
    ptx::commit_copies();
  };
  for (int round = 0; round < Stages - 1; ++round) {
    start(round, round);
  }
  int free_stage = Stages - 1;
  for (int round = 0; round < rounds; ++round) {
    ptx::wait_for_copies<Stages - 2>();
    __syncthreads();
    start(round + Stages - 1, free_stage);
    free_stage = free_stage == Stages - 1 ? 0 : free_stage + 1;
    multiply(round, free_stage);
  }
  __syncthreads();
}

/// The shared memory that `store_sums` takes.
template <class Tiling>
constexpr std::size_t parked_bytes = sizeof(typename Tiling::warp_sums) * tile_threads;

/// The sums pass through shared memory, so that one copy of the finishing code serves them all.
template <class Tiling>
__device__ void store_sums(const product_job& job, const typename Tiling::warp_sums& sums,
                           int first_sum, int first_row) {
  constexpr int count = Tiling::weight_parts * Tiling::input_parts;
  float4* parked = reinterpret_cast<float4*>(ptx::shared_memory()) + thread_index();
#pragma unroll
  for (int part = 0; part < count; ++part) {
    const auto& four = sums[part % Tiling::weight_parts][part / Tiling::weight_parts];
    parked[part * tile_threads] = {four[0], four[1], four[2], four[3]};
  }
#pragma unroll 1
  for (int part = 0; part < count; ++part) {
    const int stored_row = first_sum + part % Tiling::weight_parts * 16 + lane_index() / 4;
    const int row = first_row + part / Tiling::weight_parts * 8 + lane_index() % 4 * 2;
    const float4 four = parked[part * tile_threads];
    store_outputs(job, row, stored_row, four.x, four.z);
    store_outputs(job, row + 1, stored_row, four.y, four.w);
  }
}

}  // namespace troupe::gpu
