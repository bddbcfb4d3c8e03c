// The two products of LoRA. A block takes 32 consecutive rows, and those of one adapter among them
// at a time, so the host need not sort rows and a graph suits any mix of adapters.

#include <algorithm>

#include "base/arithmetic.hpp"
#include "gpu/kernels/adapters.hpp"
#include "gpu/kernels/finish.cuh"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/threads.cuh"

namespace troupe::gpu {
namespace {

constexpr int warps = 4;
constexpr int threads = warps * warp_threads;
/// A warp multiplies so many rows of weights with all of the block's, `depth` inputs at a time.
constexpr int tile_weights = 16;
constexpr int block_rows = warp_threads;
constexpr int depth = 32;
constexpr int row_parts = block_rows / 8;

/// Element i of part j is of the weights' row `own_line() + i / 2 * 8`, and of `row_of_sum(j, i)`.
using warp_sums = float[row_parts][4];

__device__ int own_line() {
  return lane_index() / 4;
}

__device__ int row_of_sum(int part, int element) {
  return 8 * part + lane_index() % 4 * 2 + element % 2;
}

/// It follows from the matrix alone, so a row's bits do not depend on the batch.
constexpr int spans_for(int inputs) {
  const int wanted = divide_up(inputs, 4 * depth * warps);
  return wanted < max_shrink_spans ? wanted : max_shrink_spans;
}

__device__ float* shrunk_row(const adapter_job& job, int row, int span) {
  return job.shrunk +
         (static_cast<std::size_t>(span) * job.product.in.rows + row) * job.table.most_ranks;
}

__device__ adapter_slot adapter_of(const adapter_job& job, int row) {
  const int index = job.params.first_row + row;
  const int step_row = job.params.counts_outputs ? job.step.outputs[index].row : index;
  return step_row != absent && step_row < job.step.header->rows ? job.step.rows[step_row].adapter
                                                                : no_adapter;
}

/// Those of a block's rows that have one adapter.
struct row_set {
  int first;
  unsigned members;

  __device__ bool has(int row) const { return (members >> row & 1) != 0; }
};

/// Calls `action(update, rows)`. The blocks along z take turns with the adapters.
template <class Action>
__device__ void for_own_updates(const adapter_job& job, Action action) {
  const int first = static_cast<int>(blockIdx.y) * block_rows;
  const bool is_present = first + lane_index() < job.product.in.rows;
  const adapter_slot own = is_present ? adapter_of(job, first + lane_index()) : no_adapter;
  unsigned left = __ballot_sync(whole_warp, is_present);
  for (unsigned turn = 0; left != 0; ++turn) {
    const adapter_slot slot = __shfl_sync(whole_warp, own, __popc(~left & (left - 1)));
    const unsigned members = __ballot_sync(whole_warp, own == slot) & left;
    left &= ~members;
    if (turn % gridDim.z == blockIdx.z) {
      action(job.table.of(slot)[job.params.matrix], row_set{first, members});
    }
  }
}

/// Null stands for zeros.
__device__ const std::uint16_t* row_if(bool is_present, const void* rows, int row, int pitch) {
  return is_present ? static_cast<const std::uint16_t*>(rows) + std::ptrdiff_t{row} * pitch
                    : nullptr;
}

/// The rows from which a lane loads.
struct lane_rows {
  const std::uint16_t* upper_weights;
  const std::uint16_t* lower_weights;
  const std::uint16_t* inputs[row_parts];

  __device__ void take_inputs(row_set rows, const void* first, int pitch) {
#pragma unroll
    for (int j = 0; j < row_parts; ++j) {
      inputs[j] = row_if(rows.has(8 * j + own_line()), first, 8 * j + own_line(), pitch);
    }
  }
};

/// A lane loads 8 neighbouring numbers, where the instruction expects pairs that lie apart. That
/// only reorders a sum's terms, since both operands are loaded so. The loads of `Ahead` rounds
/// may be in flight at once.
template <number_type Type, int Ahead>
__device__ void multiply(warp_sums& sums, const lane_rows& from, int first_column, int end) {
#pragma unroll Ahead
  for (int start = first_column; start < end; start += depth) {
    const int column = start + lane_index() % 4 * rank_multiple;
    const auto fetch = [&](const std::uint16_t* row) {
      return row != nullptr && column < end ? *reinterpret_cast<const uint4*>(row + column)
                                            : uint4{};
    };
    const uint4 upper = fetch(from.upper_weights);
    const uint4 lower = fetch(from.lower_weights);
    const std::uint32_t left[] = {upper.x, lower.x, upper.y, lower.y};
    const std::uint32_t right[] = {upper.z, lower.z, upper.w, lower.w};
#pragma unroll
    for (int j = 0; j < row_parts; ++j) {
      const uint4 inputs = fetch(from.inputs[j]);
      ptx::multiply_add<Type>(sums[j], left, inputs.x, inputs.y);
      ptx::multiply_add<Type>(sums[j], right, inputs.z, inputs.w);
    }
  }
}

/// By warp, row and rank. The padding spreads a warp's stores over all banks.
using parked_sums = float[warps][block_rows][tile_weights + 4];

/// The warps divide the span's inputs, and their sums are added in order.
template <number_type Type>
__device__ void shrink_tile(const adapter_job& job, const device_update& update, row_set rows,
                            int span, int first_rank) {
  const tensor_view& in = job.product.in;
  const auto weights = [&](int rank) {
    return row_if(rank < update.ranks, update.shrink, rank, in.columns);
  };
  lane_rows from{weights(first_rank + own_line()), weights(first_rank + own_line() + 8), {}};
  from.take_inputs(rows, in.slice(rows.first, 0).data, in.columns);
  const int share = round_up(divide_up(in.columns, spans_for(in.columns) * warps), depth);
  const int first_column = (span * warps + warp_index()) * share;
  warp_sums sums = {};
  multiply<Type, 4>(sums, from, first_column, min(in.columns, first_column + share));

  auto& parked = *reinterpret_cast<parked_sums*>(ptx::shared_memory());
#pragma unroll
  for (int i = 0; i < 4 * row_parts; ++i) {
    parked[warp_index()][row_of_sum(i / 4, i)][own_line() + i % 4 / 2 * 8] = sums[i / 4][i % 4];
  }
  __syncthreads();
  const int rank = thread_index() % tile_weights;
  for (int row = thread_index() / tile_weights; row < block_rows; row += threads / tile_weights) {
    if (rows.has(row) && first_rank + rank < update.ranks) {
      float total = 0;
      for (const auto& of_warp : parked) {
        total += of_warp[row][rank];
      }
      shrunk_row(job, rows.first + row, span)[first_rank + rank] = total;
    }
  }
  __syncthreads();
}

template <number_type Type>
__global__ void __launch_bounds__(threads, 2) tiled_shrink(adapter_job job) {
  const int spans = spans_for(job.product.in.columns);
  const int tiles_at_once = static_cast<int>(gridDim.x) / spans;
  for_own_updates(job, [&](const device_update& update, row_set rows) {
    for (int tile = block_index() / spans; tile * tile_weights < update.ranks;
         tile += tiles_at_once) {
      shrink_tile<Type>(job, update, rows, block_index() % spans, tile * tile_weights);
    }
  });
}

/// Of the shrunk rows in shared memory, two of which then fill all banks.
constexpr int staged_pitch(int ranks) {
  return round_up(ranks, 2 * depth) + depth;
}

/// Adds up the spans of each shrunk row, and rounds it for the tensor cores.
template <number_type Type>
__device__ void stage_shrunk(const adapter_job& job, int ranks, row_set rows) {
  const int spans = spans_for(job.product.in.columns);
  auto* staged = reinterpret_cast<std::uint32_t*>(ptx::shared_memory());
  const int pairs = ranks / 2;
  for (int row = warp_index(); row < block_rows; row += warps) {
    for (int pair = lane_index(); rows.has(row) && pair < pairs; pair += warp_threads) {
      float2 total = {};
#pragma unroll
      for (int span = 0; span < max_shrink_spans; ++span) {
        const auto* terms = reinterpret_cast<const float2*>(
            span < spans ? shrunk_row(job, rows.first + row, span) : nullptr);
        const float2 term = terms != nullptr ? terms[pair] : float2{};
        total = {total.x + term.x, total.y + term.y};
      }
      staged[row * staged_pitch(ranks) / 2 + pair] = narrow<Type>(total.x, total.y);
    }
  }
}

/// The row of `expand` for a stored row of the matrix; negative if the part has none.
__device__ int row_in(const device_update_part& part, const product_job& product, int stored_row) {
  int row = stored_row;
  if (product.finish.gated) {
    const int output = gated_output(stored_row);
    const bool is_value = stored_row / gate_group % 2 == 1;
    row = output < product.out.columns ? output + (is_value ? product.out.columns : 0) : absent;
  }
  return row < part.first_output + part.outputs ? row - part.first_output : absent;
}

template <number_type Type>
__device__ void add_part(warp_sums& totals, const product_job& product, int ranks,
                         const device_update_part& part, row_set rows, int stored_row) {
  const auto weights = [&](int of_row) {
    const int row = row_in(part, product, of_row);
    return row_if(row >= 0, part.expand, row, part.rank);
  };
  lane_rows from{weights(stored_row), weights(stored_row + 8), {}};
  if (!__any_sync(whole_warp, from.upper_weights != nullptr || from.lower_weights != nullptr)) {
    return;
  }
  from.take_inputs(rows, reinterpret_cast<std::uint16_t*>(ptx::shared_memory()) + part.first_rank,
                   staged_pitch(ranks));
  warp_sums sums = {};
  multiply<Type, 1>(sums, from, 0, part.rank);
#pragma unroll
  for (int i = 0; i < 4 * row_parts; ++i) {
    if ((i % 4 < 2 ? from.upper_weights : from.lower_weights) != nullptr) {
      totals[i / 4][i % 4] = fmaf(part.scale, sums[i / 4][i % 4], totals[i / 4][i % 4]);
    }
  }
}

template <number_type Type>
__device__ void expand_tile(const adapter_job& job, const device_update& update, row_set rows,
                            int stored_row) {
  warp_sums totals = {};
#pragma unroll
  for (int i = 0; i < 4 * row_parts; ++i) {
    const int row = row_of_sum(i / 4, i);
    if (const int column = stored_row + i % 4 / 2 * 8; rows.has(row) && column < job.sums.columns) {
      totals[i / 4][i % 4] = job.sums.row(rows.first + row)[column];
    }
  }
#pragma unroll 1
  for (int part = 0; part < update.part_count; ++part) {
    add_part<Type>(totals, job.product, update.ranks, update.parts[part], rows, stored_row);
  }
#pragma unroll
  for (int i = 0; i < 2 * row_parts; ++i) {
    if (const int row = row_of_sum(i / 2, i); rows.has(row)) {
      store_outputs(job.product, rows.first + row, stored_row, totals[i / 2][i % 2],
                    totals[i / 2][2 + i % 2]);
    }
  }
}

template <number_type Type>
__global__ void __launch_bounds__(threads, 3) tiled_expand(adapter_job job) {
  const int stride = static_cast<int>(gridDim.x) * warps * tile_weights;
  for_own_updates(job, [&](const device_update& update, row_set rows) {
    stage_shrunk<Type>(job, update.ranks, rows);
    __syncthreads();
    for (int first = (block_index() * warps + warp_index()) * tile_weights;
         first < job.sums.columns; first += stride) {
      expand_tile<Type>(job, update, rows, first + own_line());
    }
    __syncthreads();
  });
}

// In these two a block has one row, and a thread makes one number.

__device__ int own_column() {
  return static_cast<int>(blockIdx.y) * threads + thread_index();
}

__device__ const device_update& update_of_block(const adapter_job& job) {
  return job.table.of(adapter_of(job, block_index()))[job.params.matrix];
}

__global__ void plain_shrink(adapter_job job) {
  const device_update& update = update_of_block(job);
  const tensor_view& in = job.product.in;
  if (own_column() < update.ranks) {
    const std::size_t first = static_cast<std::size_t>(own_column()) * in.columns;
    float sum = 0;
    for (int i = 0; i < in.columns; ++i) {
      sum = fmaf(load(in.type, update.shrink, first + i), load(in, block_index(), i), sum);
    }
    shrunk_row(job, block_index(), 0)[own_column()] = sum;
  }
}

__device__ float updated_sum(const adapter_job& job, int stored_row) {
  const device_update& update = update_of_block(job);
  const float bare = job.sums.row(block_index())[stored_row];
  for (int index = 0; index < update.part_count; ++index) {
    const device_update_part& part = update.parts[index];
    if (const int row = row_in(part, job.product, stored_row); row >= 0) {
      const float* shrunk = shrunk_row(job, block_index(), 0) + part.first_rank;
      const std::size_t first = static_cast<std::size_t>(row) * part.rank;
      float sum = 0;
      for (int i = 0; i < part.rank; ++i) {
        sum = fmaf(load(job.product.in.type, part.expand, first + i), shrunk[i], sum);
      }
      return fmaf(part.scale, sum, bare);
    }
  }
  return bare;
}

__global__ void plain_expand(adapter_job job) {
  const product_finish& finish = job.product.finish;
  if (own_column() < job.product.out.columns) {
    const int stored_row = finish.gated ? gate_row(own_column()) : own_column();
    const float value_sum = finish.gated ? updated_sum(job, stored_row + gate_group) : 0;
    store(job.product.out, block_index(), own_column(),
          finish_output(finish, stored_row, updated_sum(job, stored_row), value_sum));
  }
}

/// With few rows, the blocks are many and small, and take the adapters side by side. A prompt's
/// rows have one adapter, and give enough blocks by themselves.
template <number_type Type>
void launch_tiles(cudaStream_t stream, const adapter_job& job) {
  const tensor_view& in = job.product.in;
  const bool has_few_rows = in.rows <= 256;
  const int row_blocks = divide_up(in.rows, block_rows);
  const int turns = has_few_rows ? std::min({in.rows, job.table.slots + 1, 8}) : 1;
  const int rank_tiles = std::min(divide_up(job.table.most_ranks, tile_weights), 12);
  launch(
      tiled_shrink<Type>,
      {dim3(rank_tiles * spans_for(in.columns), row_blocks, turns), threads, sizeof(parked_sums)},
      stream, job);
  const int block_weights = warps * tile_weights * (has_few_rows ? 1 : 8);
  // At a rank of 512, this just fits the 99 KiB that the smallest supported GPU grants a block.
  // It is the same for any rows, or a small launch would lower the limit that a graph needs.
  const std::size_t staged_bytes =
      sizeof(std::uint16_t) * block_rows * staged_pitch(job.table.most_ranks);
  launch(
      tiled_expand<Type>,
      {dim3(divide_up(job.sums.columns, block_weights), row_blocks, turns), threads, staged_bytes},
      stream, job);
}

}  // namespace

void enqueue(cudaStream_t stream, const adapter_job& job) {
  const product_job& product = job.product;
  if (!product.is_regular()) {
    const auto covering = [&](int columns) {
      return launch_shape{dim3(product.in.rows, divide_up(columns, threads)), threads};
    };
    launch(plain_shrink, covering(job.table.most_ranks), stream, job);
    launch(plain_expand, covering(product.out.columns), stream, job);
  } else if (product.in.type == number_type::f16) {
    launch_tiles<number_type::f16>(stream, job);
  } else {
    launch_tiles<number_type::bf16>(stream, job);
  }
}

}  // namespace troupe::gpu
