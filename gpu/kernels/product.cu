// The matrix product on tensor cores. The weights are the instruction's 16-row operand and the
// tokens its 8-column one, so that few tokens waste little. No tile splits a sum, so all give the
// same bits.

#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/product_tile.cuh"

namespace troupe::gpu {
namespace {

constexpr int threads = tile_threads;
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

/// `fetch_inputs(tile, first_column)` starts to fill a tile with the block's rows.
template <number_type Type, class Tiling, class FetchInputs>
__device__ void multiply_tile(const product_job& job, tile_place place, FetchInputs fetch_inputs) {
  auto* ring = reinterpret_cast<typename Tiling::stage*>(ptx::shared_memory());
  const int warp_sum = warp_index() % Tiling::split * 16 * Tiling::weight_parts;
  const int warp_row = warp_index() / Tiling::split * 8 * Tiling::input_parts;
  const bool multiplies = warp_index() < Tiling::split * Tiling::split;

  typename Tiling::warp_sums sums = {};
  run_rounds<stages>(
      divide_up(job.in.columns, Tiling::depth),
      [&](int round, int stage) {
        fetch_rows(ring[stage].weights, job.weights, place.sum, round * Tiling::depth);
        fetch_inputs(ring[stage].inputs, round * Tiling::depth);
      },
      [&](int /*round*/, int stage) {
        if (multiplies) {
          multiply_stage<Type, Tiling>(sums, ring[stage], warp_sum, warp_row);
        }
      });
  static_assert(parked_bytes<Tiling> <= stages * sizeof(typename Tiling::stage));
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
  multiply_tile<Type, Tiling>(job.part(group), place,
                              gathered_inputs<input_tile>(job, group, place.row));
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
  if (job.weights.is_packed()) {
    enqueue_packed(stream, job);
  } else {
    launch_for(tile_rows_for(job.in.rows), stream, job);
  }
}

void enqueue_tiled(cudaStream_t stream, const grouped_job& job) {
  if (job.all.weights.is_packed()) {
    enqueue_packed(stream, job);
  } else {
    launch_for(job.tiles.rows, stream, job);
  }
}

}  // namespace troupe::gpu
