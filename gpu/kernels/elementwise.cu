// The kernels around the matrix product in which a thread makes one element.

#include "base/arithmetic.hpp"
#include "base/keyed_random.hpp"
#include "gpu/kernels/finish.cuh"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/single_weight.cuh"
#include "gpu/kernels/threads.cuh"

namespace troupe::gpu {
namespace {

constexpr int threads = 128;
constexpr int columns_per_block = 8 * threads;

launch_shape covering(tensor_view tensor, int block_columns = columns_per_block) {
  return {dim3(tensor.rows, divide_up(tensor.columns, block_columns)), threads};
}

template <class Action>
__device__ void for_own_elements(const tensor_view& tensor, Action action) {
  const int first = static_cast<int>(blockIdx.y) * columns_per_block + thread_index();
#pragma unroll
  for (int column = first; column < first + columns_per_block; column += threads) {
    if (column < tensor.columns) {
      action(block_index(), column);
    }
  }
}

/// Makes the block's outputs of a row, given `sum(stored_row)`.
template <int BlockColumns, class Sum>
__device__ void make_outputs(const tensor_view& out, int row, const product_finish& finish,
                             Sum sum) {
  const int first = static_cast<int>(blockIdx.y) * BlockColumns;
  const auto row_of = [&](int i) { return finish.gated ? gate_row(first + i) : first + i; };
  for_own_columns<BlockColumns / threads>(
      min(BlockColumns, out.columns - first),
      [&](int i) { return float2{sum(row_of(i)), finish.gated ? sum(row_of(i) + gate_group) : 0}; },
      [&](int i, float2 sums) {
        store(out, row, first + i, finish_output(finish, row_of(i), sums.x, sums.y));
      });
}

__device__ void multiply_row(const product_job& job, int row, int input_row) {
  make_outputs<threads>(job.out, row * job.row_step, job.finish, [&](int stored_row) {
    float sum = 0;
    for (int i = 0; i < job.in.columns; ++i) {
      sum = fmaf(load(job.weights, stored_row, i), load(job.in, input_row, i), sum);
    }
    return sum;
  });
}

__global__ void plain_product(product_job job) {
  multiply_row(job, block_index(), block_index());
}

__global__ void plain_grouped_product(grouped_job job) {
  const row_group group = job.tiles.groups[block_index() / job.tiles.rows];
  if (const int row = block_index() - group.first_tile * job.tiles.rows; row < group.rows) {
    multiply_row(job.part(group), row, job.input_row(group, row));
  }
}

__global__ void finish_sums(finish_job job) {
  const float* sums = job.sums.row(block_index());
  make_outputs<columns_per_block>(job.out, block_index(), job.finish,
                                  [&](int row) { return sums[row]; });
}

__global__ void fill_with_noise(noise_job job) {
  for_own_elements(job.out, [&](int row, int column) {
    const std::uint64_t bits = mix_bits((static_cast<std::uint64_t>(row + 1) << 32) + column);
    const auto size = static_cast<float>(1 << (bits >> 61));
    store(job.out, row, column, (static_cast<float>(bits & 0xffff) * 0x1p-16F - 0.5F) * size / 64);
  });
}

__global__ void compare_bits(compare_job job) {
  for_own_elements(job.left, [&](int row, int column) {
    if (__float_as_uint(job.left.row(row)[column]) != __float_as_uint(job.right.row(row)[column])) {
      atomicExch(job.differs, 1);
    }
  });
}

}  // namespace

void enqueue_plain(cudaStream_t stream, const product_job& job) {
  launch(plain_product, covering(job.out, threads), stream, job);
}

void enqueue_plain(cudaStream_t stream, const grouped_job& job) {
  const dim3 blocks(job.tiles.count * job.tiles.rows, divide_up(job.all.out.columns, threads));
  launch(plain_grouped_product, {blocks, threads}, stream, job);
}

void enqueue(cudaStream_t stream, const finish_job& job) {
  launch(finish_sums, covering(job.out), stream, job);
}

void enqueue(cudaStream_t stream, const noise_job& job) {
  launch(fill_with_noise, covering(job.out), stream, job);
}

void enqueue(cudaStream_t stream, const compare_job& job) {
  launch(compare_bits, covering(job.left), stream, job);
}

}  // namespace troupe::gpu
