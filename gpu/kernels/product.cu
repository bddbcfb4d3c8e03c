// The matrix product on tensor cores. The weights are the instruction's 16-row operand and the
// tokens its 8-column one, so that few tokens waste little. No tile splits a sum, so all give the
// same bits.

#include "base/arithmetic.hpp"
#include "gpu/kernels/finish.cuh"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/shared_tile.cuh"

namespace troupe::gpu {
namespace {

constexpr int threads = 128;
/// Three fetches are in flight while one is multiplied.
constexpr int stages = 4;

/// A block makes `Sums` x `Rows` sums, from `Depth` inputs at a time. `Split` x `Split` warps
/// multiply, and all four fetch.
template <int Sums, int Rows, int Depth, int Split>
struct tiling {
  static constexpr int sums = Sums;
  static constexpr int rows = Rows;
  static constexpr int depth = Depth;
  static constexpr int split = Split;
  static constexpr int weight_parts = Sums / Split / 16;
  static constexpr int input_parts = Rows / Split / 8;

  using input_tile = shared_tile<Rows, Depth>;

  struct stage {
    shared_tile<Sums, Depth> weights;
    input_tile inputs;
  };

  using warp_sums = float[weight_parts][input_parts][4];
};

template <int Rows, int Depth>
__device__ void fetch_rows(shared_tile<Rows, Depth>& tile, const tensor_view& from, int first_row,
                           int first_column) {
  const auto* numbers = static_cast<const std::uint16_t*>(from.data);
  tile.template fetch<threads>(
      0, numbers + static_cast<std::size_t>(first_row) * from.columns + first_column, from.columns,
      from.rows - first_row, from.columns - first_column);
}

template <number_type Type, class Tiling>
__device__ void multiply_stage(typename Tiling::warp_sums& sums,
                               const typename Tiling::stage& stage, int first_sum, int first_row) {
#pragma unroll
  for (int column = 0; column < Tiling::depth; column += 32) {
    std::uint32_t inputs[Tiling::input_parts][4];
#pragma unroll
    for (int j = 0; j < Tiling::input_parts; ++j) {
      ptx::load_matrices(inputs[j], stage.inputs.strip(first_row + 8 * j, column));
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < Tiling::weight_parts; ++i) {
        std::uint32_t weights[4];
        ptx::load_matrices(weights, stage.weights.square(first_sum + 16 * i, column + 16 * half));
#pragma unroll
        for (int j = 0; j < Tiling::input_parts; ++j) {
          ptx::multiply_add<Type>(sums[i][j], weights, inputs[j][2 * half],
                                  inputs[j][2 * half + 1]);
        }
      }
    }
  }
}

/// The sums pass through shared memory, so that one copy of the finishing code serves them all.
template <class Tiling>
__device__ void store_sums(const product_job& job, const typename Tiling::warp_sums& sums,
                           int first_sum, int first_row) {
  constexpr int count = Tiling::weight_parts * Tiling::input_parts;
  static_assert(sizeof(float4) * count * threads <= stages * sizeof(typename Tiling::stage));
  float4* parked = reinterpret_cast<float4*>(ptx::shared_memory()) + thread_index();
#pragma unroll
  for (int part = 0; part < count; ++part) {
    const auto& four = sums[part % Tiling::weight_parts][part / Tiling::weight_parts];
    parked[part * threads] = {four[0], four[1], four[2], four[3]};
  }
#pragma unroll 1
  for (int part = 0; part < count; ++part) {
    const int stored_row = first_sum + part % Tiling::weight_parts * 16 + lane_index() / 4;
    const int row = first_row + part / Tiling::weight_parts * 8 + lane_index() % 4 * 2;
    const float4 four = parked[part * threads];
    store_outputs(job, row, stored_row, four.x, four.z);
    store_outputs(job, row + 1, stored_row, four.y, four.w);
  }
}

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

/// `fetch_inputs(tile, first_column)` starts to fill a tile with the block's rows.
template <number_type Type, class Tiling, class FetchInputs>
__device__ void multiply_tile(const product_job& job, tile_place place, FetchInputs fetch_inputs) {
  auto* ring = reinterpret_cast<typename Tiling::stage*>(ptx::shared_memory());
  const int warp_sum = warp_index() % Tiling::split * 16 * Tiling::weight_parts;
  const int warp_row = warp_index() / Tiling::split * 8 * Tiling::input_parts;
  const bool multiplies = warp_index() < Tiling::split * Tiling::split;

  const int rounds = divide_up(job.in.columns, Tiling::depth);
  const auto fetch = [&](int round) {
    if (round < rounds) {
      fetch_rows(ring[round % stages].weights, job.weights, place.sum, round * Tiling::depth);
      fetch_inputs(ring[round % stages].inputs, round * Tiling::depth);
    }
    ptx::commit_copies();
  };
  for (int round = 0; round < stages - 1; ++round) {
    fetch(round);
  }
  typename Tiling::warp_sums sums = {};
  for (int round = 0; round < rounds; ++round) {
    ptx::wait_for_copies<stages - 2>();
    __syncthreads();
    fetch(round + stages - 1);
    if (multiplies) {
      multiply_stage<Type, Tiling>(sums, ring[round % stages], warp_sum, warp_row);
    }
  }
  __syncthreads();
  if (multiplies) {
    store_sums<Tiling>(job, sums, place.sum + warp_sum, place.row + warp_row);
  }
}

template <number_type Type, class Tiling>
__global__ void __launch_bounds__(threads, 2) tiled_product(product_job job) {
  const tile_place place = place_of<Tiling>(block_index(), job.in.rows);
  multiply_tile<Type, Tiling>(job, place, [&](typename Tiling::input_tile& tile, int column) {
    fetch_rows(tile, job.in, place.row, column);
  });
}

template <number_type Type, class Tiling>
__global__ void __launch_bounds__(threads, 2) grouped_product(grouped_job job) {
  using input_tile = typename Tiling::input_tile;
  const int sum_tiles = divide_up(job.all.weights.rows, Tiling::sums);
  const row_group group = job.tiles.groups[block_index() / sum_tiles];
  if (group.rows == 0) {
    return;
  }
  const tile_place place =
      place_of<Tiling>(block_index() - group.first_tile * sum_tiles, group.rows);
  const typename input_tile::template own_sources<threads> sources([&](int row) {
    return place.row + row < group.rows ? job.input_row(group, place.row + row) : -1;
  });
  const tensor_view& in = job.all.in;
  multiply_tile<Type, Tiling>(job.part(group), place, [&](input_tile& tile, int column) {
    tile.template gather<threads>(sources, static_cast<const std::uint16_t*>(in.data) + column,
                                  in.columns, in.columns - column);
  });
}

template <class Tiling>
launch_shape shape_for(int row_tiles, const product_job& job) {
  return {dim3(row_tiles * divide_up(job.weights.rows, Tiling::sums)), threads,
          stages * sizeof(typename Tiling::stage)};
}

template <class Tiling>
void launch_tiles(cudaStream_t stream, const product_job& job) {
  launch(job.in.type == number_type::f16 ? tiled_product<number_type::f16, Tiling>
                                         : tiled_product<number_type::bf16, Tiling>,
         shape_for<Tiling>(divide_up(job.in.rows, Tiling::rows), job), stream, job);
}

template <class Tiling>
void launch_tiles(cudaStream_t stream, const grouped_job& job) {
  launch(job.all.in.type == number_type::f16 ? grouped_product<number_type::f16, Tiling>
                                             : grouped_product<number_type::bf16, Tiling>,
         shape_for<Tiling>(job.tiles.count, job.all), stream, job);
}

/// With few rows, narrow tiles give every multiprocessor weights to read. Each tiling's stages fit
/// the 99 KiB that the smallest supported GPU grants a block.
template <class Job>
void launch_for(int tile_rows, cudaStream_t stream, const Job& job) {
  if (tile_rows == 8) {
    launch_tiles<tiling<16, 8, 256, 1>>(stream, job);
  } else if (tile_rows == 32) {
    launch_tiles<tiling<32, 32, 128, 2>>(stream, job);
  } else if (tile_rows == 64) {
    launch_tiles<tiling<64, 64, 64, 2>>(stream, job);
  } else {
    launch_tiles<tiling<128, 128, 32, 2>>(stream, job);
  }
}

}  // namespace

void enqueue_tiled(cudaStream_t stream, const product_job& job) {
  launch_for(tile_rows_for(job.in.rows), stream, job);
}

void enqueue_tiled(cudaStream_t stream, const grouped_job& job) {
  launch_for(job.tiles.rows, stream, job);
}

}  // namespace troupe::gpu
