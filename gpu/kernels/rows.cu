#include <algorithm>

#include "base/arithmetic.hpp"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/numbers.cuh"
#include "gpu/kernels/rows.hpp"
#include "gpu/kernels/scaled_rows.cuh"
#include "gpu/kernels/single_weight.cuh"
#include "gpu/kernels/threads.cuh"

namespace troupe::gpu {
namespace {

constexpr int max_row_threads = 1024;

launch_shape block_per_row(tensor_view tensor, std::size_t shared_bytes = 0) {
  const int threads = round_up(divide_up(tensor.columns, columns_per_thread), warp_threads);
  return {dim3(tensor.rows), std::min(threads, max_row_threads), shared_bytes};
}

struct row_moments {
  float mean = 0;
  float inverse_deviation = 1;

  __device__ float normalize(float value, int column, const norm_params& norm) const {
    const float scaled = (value - mean) * inverse_deviation * norm.weight[column];
    return norm.bias != nullptr ? scaled + norm.bias[column] : scaled;
  }
};

/// `total(term)` adds up `term(value)` over the row.
template <class Total>
__device__ row_moments measure(const norm_params& norm, int columns, Total total) {
  const auto count = static_cast<float>(columns);
  const float mean = norm.kind == norm_kind::layer ? total([](float x) { return x; }) / count : 0;
  const float squares = total([&](float x) { return (x - mean) * (x - mean); });
  return {mean, 1 / sqrtf(squares / count + norm.epsilon)};
}

/// As a `tensor_view`, a table that is not quantized is read without a branch for that.
template <class View>
__global__ void __launch_bounds__(max_row_threads) embed(embed_job job) {
  const View& table = job.table;
  const int row = block_index();
  const embed_params& params = job.params;
  const int entry = job.step.entry(row, params.index) - params.first_entry;
  const bool is_here = entry >= 0 && entry < job.table.rows;
  float* out = job.out.row(row);
  for_own_columns(
      job.out.columns,
      [&](int i) {
        const float before = params.adds_to_output ? out[i] : 0;
        return is_here ? before + load(table, entry, i) * params.scale : before;
      },
      [&](int i, float value) { out[i] = value; });
}

__global__ void rotations(rotations_job job) {
  const int half = job.out.columns / 2;
  const step_row row = job.step.rows[block_index()];
  float* out = job.out.row(block_index());
  for (int i = thread_index(); i < half; i += block_threads()) {
    const int position = row.position + job.rope.axes.shift_of(i, row.shift);
    sincosf(row.window.angle(position, job.rope.frequencies[i]), out + half + i, out + i);
    if (row.window.has_wrapped()) {
      float* rebased = job.rebased.row(block_index());
      sincosf(row.window.rebased_angle(row.position, job.rope.frequencies[i]), rebased + half + i,
              rebased + i);
    }
  }
}

/// The block hands each normalized number to `put(column, value)`.
template <class Put>
__device__ void normalize_row(const float* in, int columns, const norm_params& norm, Put put) {
  const row_moments moments = measure(norm, columns, [&](auto term) {
    float sum = 0;
    for_own_columns(
        columns, [&](int i) { return in[i]; }, [&](int, float value) { sum += term(value); });
    return reduce_block(sum, sum_of{});
  });
  for_own_columns(columns, [&](int i) { return moments.normalize(in[i], i, norm); }, put);
}

__global__ void __launch_bounds__(max_row_threads) normalize(normalize_job job) {
  const int row = block_index();
  const int columns = job.out.columns;
  float* residual = job.residual.row(row);
  if (job.update.data != nullptr) {
    const float* update = job.update.row(row);
    for_own_columns(
        columns, [&](int i) { return residual[i] + update[i]; },
        [&](int i, float value) { residual[i] = value; });
  }
  const auto put = [&](int i, float value) { store(job.out, row, i, value); };
  if (job.norm.weight != nullptr) {
    normalize_row(residual, columns, job.norm, put);
  } else {
    for_own_columns(columns, [&](int i) { return residual[i]; }, put);
  }
}

constexpr int cap_threads = 256;

__global__ void soft_cap(soft_cap_job job) {
  const int column = static_cast<int>(blockIdx.y) * cap_threads + thread_index();
  if (column < job.rows.columns) {
    float& value = job.rows.row(block_index())[column];
    value = job.limit * tanhf(value / job.limit);
  }
}

/// A block takes all the queries of a row, or all its keys.
__global__ void __launch_bounds__(max_row_threads) normalize_across_heads(heads_job job) {
  const int keys = job.kv.shape.heads * job.kv.shape.head_size;
  const int queries = job.qkv.columns - 2 * keys;
  const bool takes_keys = blockIdx.y == 1;
  const norm_params norm = takes_keys ? job.params.key_norm : job.params.query_norm;
  float* numbers = job.qkv.row(job.rows.first + block_index()) + (takes_keys ? queries : 0);
  normalize_row(numbers, takes_keys ? keys : queries, norm,
                [&](int i, float value) { numbers[i] = value; });
}

/// The warp normalizes and rotates a head, and hands each number to `put(index, value)`.
template <class Put>
__device__ void prepare_head(const float* head, int size, norm_params norm, const float* angles,
                             int half, Put put) {
  row_moments moments;
  if (norm.weight != nullptr) {
    moments = measure(norm, size, [&](auto term) {
      float sum = 0;
      for (int i = lane_index(); i < size; i += warp_threads) {
        sum += term(head[i]);
      }
      return reduce_lanes(sum, sum_of{});
    });
    __syncwarp();
  }
  const auto normed = [&](int i) {
    return norm.weight != nullptr ? moments.normalize(head[i], i, norm) : head[i];
  };
  for (int i = lane_index(); i < half; i += warp_threads) {
    const float x = normed(i);
    const float y = normed(half + i);
    const float cosine = angles[i];
    const float sine = angles[half + i];
    put(i, x * cosine - y * sine);
    put(half + i, y * cosine + x * sine);
  }
  for (int i = 2 * half + lane_index(); i < size; i += warp_threads) {
    put(i, normed(i));
  }
}

constexpr int heads_per_block = 4;

/// A warp takes a query head, or a key head with its value.
__global__ void store_heads(heads_job job) {
  const kv_shape& shape = job.kv.shape;
  const int size = shape.head_size;
  const int query_heads = job.qkv.columns / size - 2 * shape.heads;
  const int head = static_cast<int>(blockIdx.y) * heads_per_block + warp_index();
  const int index = job.rows.first + block_index();
  const step_row row = job.step.rows[index];
  if (head >= query_heads + shape.heads || row.blocks_at == absent) {
    return;
  }
  const tensor_view& rotations = job.params.rotations;
  const int half = rotations.data != nullptr ? rotations.columns / 2 : 0;
  const float* angles = half > 0 ? rotations.row(index) : nullptr;
  float* numbers = job.qkv.row(index) + head * size;
  if (head < query_heads) {
    if (row.window.has_wrapped()) {
      float* second = job.params.rebased_queries.row(index) + head * size;
      prepare_head(numbers, size, job.params.query_norm, job.params.rebased_rotations.row(index),
                   half, [&](int i, float value) { second[i] = value; });
      __syncwarp();
    }
    prepare_head(numbers, size, job.params.query_norm, angles, half,
                 [&](int i, float value) { numbers[i] = value; });
    return;
  }
  const int place = row.window.place(row.position);
  const std::size_t key =
      job.kv.key_index(job.step.table(row, job.kv.group), head - query_heads, place);
  if (is_scaled(shape.type)) {
    // No code is known before the whole key is.
    prepare_head(numbers, size, job.params.key_norm, angles, half,
                 [&](int i, float value) { numbers[i] = value; });
    __syncwarp();
    store_scaled_row(job.kv, key, place, numbers);
    store_scaled_row(job.kv, key + job.kv.value_offset(), place, numbers + shape.heads * size);
    return;
  }
  prepare_head(numbers, size, job.params.key_norm, angles, half,
               [&](int i, float value) { store(shape.type, job.kv.data, key + i, value); });
  for (int i = lane_index(); i < size; i += warp_threads) {
    store(shape.type, job.kv.data, key + job.kv.value_offset() + i,
          numbers[shape.heads * size + i]);
  }
}

/// A warp takes a query head, or the one key.
__global__ void store_latents(heads_job job) {
  const kv_shape& shape = job.kv.shape;
  const int size = shape.head_size;
  const int first = (static_cast<int>(blockIdx.y) * heads_per_block + warp_index()) * size;
  const int index = job.rows.first + block_index();
  const step_row row = job.step.rows[index];
  if (first > job.qkv.columns || row.blocks_at == absent) {
    return;
  }
  const int half = job.params.rotations.data != nullptr ? job.params.rotations.columns / 2 : 0;
  const auto rotate = [&](float* head, const tensor_view& rotations) {
    float* tail = head + shape.latent_size;
    prepare_head(tail, 2 * half, {}, half > 0 ? rotations.row(index) : nullptr, half,
                 [&](int i, float value) { tail[i] = value; });
  };
  if (first < job.qkv.columns) {
    float* query = job.qkv.row(index) + first;
    if (row.window.has_wrapped()) {
      float* second = job.params.rebased_queries.row(index) + first;
      for (int i = lane_index(); i < size; i += warp_threads) {
        second[i] = query[i];
      }
      __syncwarp();
      rotate(second, job.params.rebased_rotations);
    }
    rotate(query, job.params.rotations);
    return;
  }
  float* numbers = job.params.latent_keys.row(index);
  prepare_head(numbers, shape.latent_size, job.params.key_norm, nullptr, 0,
               [&](int i, float value) { numbers[i] = value; });
  rotate(numbers, job.params.rotations);
  __syncwarp();
  const int place = row.window.place(row.position);
  const std::size_t key = job.kv.key_index(job.step.table(row, job.kv.group), 0, place);
  if (is_scaled(shape.type)) {
    store_scaled_row(job.kv, key, place, numbers);
    return;
  }
  for (int i = lane_index(); i < size; i += warp_threads) {
    store(shape.type, job.kv.data, key + i, numbers[i]);
  }
}

__global__ void __launch_bounds__(max_row_threads) select_outputs(select_job job) {
  const int from = max(0, job.step.outputs[job.first_output + block_index()].row);
  for_own_columns(
      job.out.columns, [&](int i) { return load(job.in, from, i); },
      [&](int i, float value) { store(job.out, block_index(), i, value); });
}

/// A block copies one row of one part.
__global__ void __launch_bounds__(max_row_threads) join_columns(join_job job) {
  const auto part = static_cast<int>(blockIdx.y);
  const int first = part * job.parts.columns;
  const int columns = min(job.parts.columns, job.out.columns - first);
  const float* from =
      job.parts.row(part * job.out.rows) + static_cast<std::size_t>(block_index()) * columns;
  float* to = job.out.row(block_index()) + first;
  for_own_columns(
      columns, [&](int i) { return from[i]; }, [&](int i, float value) { to[i] = value; });
}

}  // namespace

void enqueue(cudaStream_t stream, const embed_job& job) {
  launch(job.table.is_packed() ? embed<weights_view> : embed<tensor_view>, block_per_row(job.out),
         stream, job);
}

void enqueue(cudaStream_t stream, const rotations_job& job) {
  launch(rotations, {dim3(job.out.rows), 2 * warp_threads}, stream, job);
}

void enqueue(cudaStream_t stream, const normalize_job& job) {
  launch(normalize, block_per_row(job.out, reduction_bytes), stream, job);
}

void enqueue(cudaStream_t stream, const soft_cap_job& job) {
  const dim3 blocks(job.rows.rows, divide_up(job.rows.columns, cap_threads));
  launch(soft_cap, {blocks, cap_threads}, stream, job);
}

void enqueue(cudaStream_t stream, const heads_job& job) {
  if (job.kv.shape.latent_size > 0) {
    const int heads = job.qkv.columns / job.kv.shape.head_size + 1;
    const dim3 blocks(job.rows.count, divide_up(heads, heads_per_block));
    launch(store_latents, {blocks, heads_per_block * warp_threads}, stream, job);
    return;
  }
  heads_job by_head = job;
  if (job.params.norms_span_heads) {
    launch_shape shape = block_per_row(job.qkv, reduction_bytes);
    shape.blocks = dim3(job.rows.count, 2);
    launch(normalize_across_heads, shape, stream, job);
    by_head.params.query_norm = by_head.params.key_norm = {};
  }
  const int heads = job.qkv.columns / job.kv.shape.head_size - job.kv.shape.heads;
  const dim3 blocks(job.rows.count, divide_up(heads, heads_per_block));
  launch(store_heads, {blocks, heads_per_block * warp_threads}, stream, by_head);
}

void enqueue(cudaStream_t stream, const select_job& job) {
  launch(select_outputs, block_per_row(job.out), stream, job);
}

void enqueue(cudaStream_t stream, const join_job& job) {
  launch_shape shape = block_per_row(job.parts);
  shape.blocks = dim3(job.out.rows, divide_up(job.out.columns, job.parts.columns));
  launch(join_columns, shape, stream, job);
}

cudaError_t probe_kernels() {
  cudaFuncAttributes attributes = {};
  return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(&rotations));
}

}  // namespace troupe::gpu
