// Attention in f32, for the caches that tensor cores cannot take. A warp has one query, and its
// lanes take turns at being positions and dimensions.

#include "gpu/kernels/attention.hpp"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/numbers.cuh"
#include "gpu/kernels/scaled_rows.cuh"
#include "gpu/kernels/threads.cuh"

namespace troupe::gpu {
namespace {

struct query_state {
  std::size_t keys[warp_threads];  ///< Where this round's keys lie.
  float weights[warp_threads];
  float value_scales[warp_threads];
  float sums[max_head_size];
};

__device__ float score(const attention_job& job, const float* query, std::size_t key) {
  float sum = 0;
  for (int i = 0; i < job.kv.shape.head_size; ++i) {
    sum = fmaf(query[i], load_bare(job.kv, key + i), sum);
  }
  return sum * job.params.scale;
}

__device__ void add_values(query_state& state, const kv_view& kv, int count, float past_factor) {
  for (int i = lane_index(); i < kv.shape.value_size(); i += warp_threads) {
    float sum = state.sums[i] * past_factor;
    for (int seen = 0; seen < count; ++seen) {
      const float value = load_bare(kv, state.keys[seen] + kv.value_offset() + i);
      sum = fmaf(state.weights[seen], value * state.value_scales[seen], sum);
    }
    state.sums[i] = sum;
  }
}

__global__ void plain_attention(attention_job job) {
  const int index = job.rows.first + block_index();
  const step_row row = job.step.rows[index];
  if (row.blocks_at == absent) {
    return;
  }
  auto& state = *reinterpret_cast<query_state*>(ptx::shared_memory());
  const int size = job.kv.shape.value_size();
  const auto head = static_cast<int>(blockIdx.y);
  const int lane = lane_index();
  for (int i = lane; i < size; i += warp_threads) {
    state.sums[i] = 0;
  }
  float best = -INFINITY;
  float total = 0;
  const auto see = [&](int first, int end, const tensor_view& queries) {
    for (int start = first; start < end; start += warp_threads) {
      const int count = min(warp_threads, end - start);
      float own = -INFINITY;
      if (lane < count) {
        state.keys[lane] =
            job.kv.key_index(job.step.table(row, job.kv.group), head / job.group, start + lane);
        own = score(job, queries.row(index) + head * job.kv.shape.head_size, state.keys[lane]);
        own *= load_scale(job.kv, state.keys[lane], start + lane);
        if (const float cap = job.params.soft_cap; cap != 0) {
          own = cap * tanhf(own / cap);
        }
        state.value_scales[lane] =
            load_scale(job.kv, state.keys[lane] + job.kv.value_offset(), start + lane);
      }
      const float raised = fmaxf(best, reduce_lanes(own, larger_of{}));
      const float past_factor = expf(best - raised);
      best = raised;
      state.weights[lane] = expf(own - best);
      total = total * past_factor + state.weights[lane];
      __syncwarp();
      add_values(state, job.kv, count, past_factor);
      __syncwarp();
    }
  };
  const window_view& window = row.window;
  see(window.first_kept(row.position, job.params.window), window.keep, job.params.rebased_queries);
  see(window.first_recent(row.position, job.params.window), window.place(row.last_seen) + 1,
      job.qkv);
  total = reduce_lanes(total, sum_of{});
  if (job.params.sinks != nullptr) {
    total += expf(job.params.sinks[head] - best);
  }
  for (int i = lane; i < size; i += warp_threads) {
    store(job.out, index, head * size + i, state.sums[i] / total);
  }
}

}  // namespace

void enqueue_plain(cudaStream_t stream, const attention_job& job) {
  const dim3 blocks(job.rows.count, job.out.columns / job.kv.shape.value_size());
  launch(plain_attention, {blocks, warp_threads, sizeof(query_state)}, stream, job);
}

}  // namespace troupe::gpu
