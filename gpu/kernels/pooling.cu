#include "base/arithmetic.hpp"
#include "base/pooling_steps.hpp"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/numbers.cuh"
#include "gpu/kernels/pooling.hpp"
#include "gpu/kernels/threads.cuh"

namespace troupe::gpu {
namespace {

constexpr int pool_threads = 4 * warp_threads;

/// The rows of a run are those that share its block table. Padding stands for the first row.
__device__ row_range run_around(const step_view& step, int row) {
  if (row == absent) {
    return {0, 1};
  }
  const int table = step.rows[row].blocks_at;
  int first = row;
  while (first > 0 && step.rows[first - 1].blocks_at == table) {
    --first;
  }
  int end = row + 1;
  while (end < step.header->rows && step.rows[end].blocks_at == table) {
    ++end;
  }
  return {first, end - first};
}

/// A thread takes one column of one output, so its sum goes in the order of the rows.
__global__ void pool_outputs(pool_job job) {
  const int column = static_cast<int>(blockIdx.y) * pool_threads + thread_index();
  if (column >= job.out.columns) {
    return;
  }
  const row_range rows = pooled_rows(
      run_around(job.step, job.step.outputs[job.first_output + block_index()].row), job.kind);
  float pooled = load(job.in, rows.first, column);
  for (int row = rows.first + 1; row < rows.end(); ++row) {
    pooled = pool_next(pooled, load(job.in, row, column), job.kind);
  }
  store(job.out, block_index(), column, pool_result(pooled, rows.count, job.kind));
}

}  // namespace

void enqueue(cudaStream_t stream, const pool_job& job) {
  const dim3 blocks(job.out.rows, divide_up(job.out.columns, pool_threads));
  launch(pool_outputs, {blocks, pool_threads}, stream, job);
}

}  // namespace troupe::gpu
