// Paged attention on tensor cores. A fixed grid works through the step's tasks, so that a graph
// can replay the launch for any lengths.

#include <climits>
#include <numbers>

#include "base/arithmetic.hpp"
#include "gpu/kernels/attention.hpp"
#include "gpu/kernels/attention_tiles.cuh"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/numbers.cuh"
#include "gpu/kernels/online_softmax.cuh"

namespace troupe::gpu {
namespace {

constexpr int threads = attention_threads;
constexpr float log2_of_e = std::numbers::log2e_v<float>;

/// One task in one slice, or with latent KV in a slice for each warp. The tensor cores compute in
/// `Type`, which is the cache's unless `Scaled`.
template <number_type Type, int HeadSize, bool Scaled>
class task_runner {
public:
  __device__ task_runner(const attention_job& job, const attention_task& task, int slice)
      : job_(job), task_(task), slice_(slice), run_(job.step.rows[task.first_row]) {
    run_.blocks_at = job.step.table_at(run_, job.kv.group);
  }

  __device__ void run() {
    const bool is_shared = task_.stretch != absent;
    const int from = is_shared ? task_.stretch * stretch_positions : 0;
    const int to = is_shared ? from + stretch_positions : INT_MAX;
    state_.clear();
    // The kept tokens of a window come first. A stretch never has both those and recent ones.
    bool has_earlier = false;
    for (is_kept_ = from < run_.window.keep;; is_kept_ = false) {
      const int first = max(from, first_seen(0));
      const int end = min(to, end_seen(task_.queries - 1));
      const bool has_later = is_kept_ && !is_shared;
      attend(first, end, has_earlier, has_later);
      if (!has_later) {
        break;
      }
      has_earlier = first < end;
    }
    if (!is_shared || gather_stretches()) {
      store_outputs();
    }
  }

private:
  using tile = kv_tile<HeadSize>;
  using tile_scores = float[tile::positions / 8][4];

  static constexpr int dimensions = slice_size(HeadSize);
  static constexpr bool is_latent = HeadSize == latent_head_size;
  static_assert(sizeof(block_memory<HeadSize, Scaled>) <= 99 << 10);

  __device__ static block_memory<HeadSize, Scaled>& memory() {
    return *reinterpret_cast<block_memory<HeadSize, Scaled>*>(ptx::shared_memory());
  }

  __device__ int head() const { return slice_ / (HeadSize / dimensions); }
  __device__ int first_dimension() const { return slice_ % (HeadSize / dimensions) * dimensions; }

  // Queries are counted from the task's first.
  __device__ int token_of(int query) const { return (task_.first_query + query) / job_.group; }
  __device__ int position_of(int query) const { return run_.position + token_of(query); }
  __device__ int first_seen(int query) const {
    return is_kept_ ? run_.window.first_kept(position_of(query), job_.params.window)
                    : run_.window.first_recent(position_of(query), job_.params.window);
  }
  __device__ int end_seen(int query) const {
    const step_row& row = job_.step.rows[task_.first_row + token_of(min(query, task_.queries - 1))];
    return is_kept_ ? run_.window.keep : run_.window.place(__ldg(&row.last_seen)) + 1;
  }
  __device__ int head_of(int query) const {
    return head() * job_.group + (task_.first_query + query) % job_.group;
  }

  __device__ static int warps_first_query() { return is_latent ? 0 : warp_index() * warp_queries; }
  __device__ static int own_query(int side) {
    return warps_first_query() + 8 * side + lane_index() / 4;
  }
  __device__ int sides() const {
    return (own_query(0) < task_.queries ? 1 : 0) + (own_query(1) < task_.queries ? 1 : 0);
  }
  __device__ bool warp_has_queries() const { return warps_first_query() < task_.queries; }

  /// Takes in the places from `first` to before `end`. The softmax so far ends up in `state_`, or
  /// is parked if there will be later places.
  __device__ void attend(int first, int end, bool has_earlier, bool has_later) {
    if (first >= end) {
      return;
    }
    auto& ring = memory().ring;
    const int origin = first / tile::positions * tile::positions;
    __syncthreads();  // The last tiles are still being read.
    fetch(ring[0], origin, first, end);
    load_queries();
    for (int start = origin, round = 0; start < end; start += tile::positions, ++round) {
      ptx::wait_for_copies<0>();
      __syncthreads();
      const int next = start + tile::positions;
      fetch(ring[(round + 1) % 2], next, first, end);
      const tile& current = memory().numbers_of(round % 2, job_.kv.shape.type);
      if (!is_latent && !warp_has_queries()) {
        continue;
      }
      tile_scores scores = {};
      score(scores, current, start);
      state_.weigh(scores);
      add_values(scores, current);
      if (next % stretch_positions == 0 || next >= end) {
        close_stretch(has_earlier || start / stretch_positions > first / stretch_positions,
                      has_later || next < end);
      }
    }
  }

  /// What lies past `end`, or well before `first`, becomes zero: a weight of zero would not cancel
  /// a stale NaN.
  template <class Tile>
  __device__ void fetch(Tile& into, int start, int first, int end) const {
    if (start >= end) {
      return;
    }
#pragma unroll
    for (int row = 0; row < tile::positions; row += kv_granularity) {
      const int present = start + row + kv_granularity > first ? end - start - row : 0;
      fetch_rows(into, row, start + (present > 0 ? row : 0), present);
    }
    ptx::commit_copies();
  }

  /// `kv_granularity` rows from `position` on, of which the first `present` exist.
  template <class Tile>
  __device__ void fetch_rows(Tile& into, int row, int position, int present) const {
    const kv_view& kv = job_.kv;
    const std::size_t key = kv.key_index(job_.step.pool + run_.blocks_at, head(), position);
    if constexpr (Scaled) {
      into.keys.template fetch<threads>(row, kv, key, position, 0, present);
      if constexpr (!is_latent) {
        into.values.template fetch<threads>(row, kv, key + kv.value_offset(), position,
                                            first_dimension(), present);
      }
    } else if constexpr (is_latent) {
      into.keys.template fetch_wide<threads, kv_granularity>(
          row, static_cast<const std::uint16_t*>(kv.data) + key, kv.shape.head_size, present);
    } else {
      const int size = kv.shape.head_size;
      const std::uint16_t* keys = static_cast<const std::uint16_t*>(kv.data) + key;
      const std::uint16_t* values = keys + kv.value_offset() + first_dimension();
      into.keys.template fetch<threads, kv_granularity>(row, keys, size, present, size);
      into.values.template fetch<threads, kv_granularity>(row, values, size, present,
                                                          size - first_dimension());
    }
  }

  __device__ void load_queries() const {
    if (!warp_has_queries()) {
      return;
    }
    const auto pairs_of = [&](int side) {
      const int query = min(own_query(side), task_.queries - 1);
      const tensor_view queries = is_kept_ ? job_.params.rebased_queries : job_.qkv;
      const float* numbers =
          queries.row(task_.first_row + token_of(query)) + head_of(query) * job_.kv.shape.head_size;
      return reinterpret_cast<const float2*>(numbers) + lane_index() % 4;
    };
    const auto narrowed = [](const float2* pair) {
      const float2 both = __ldg(pair);
      return narrow<Type>(both.x, both.y);
    };
    const float2* upper = pairs_of(0);
    const float2* lower = pairs_of(1);
#pragma unroll 4
    for (int part = 0; part < query_parts<HeadSize>::count; ++part) {
      const int i = query_parts<HeadSize>::first_dimension(part) / 2;
      memory().queries.parts[part][thread_index()] =
          2 * i < job_.kv.shape.head_size ? uint4{narrowed(upper + i), narrowed(lower + i),
                                                  narrowed(upper + i + 4), narrowed(lower + i + 4)}
                                          : uint4{0, 0, 0, 0};
    }
  }

  __device__ void multiply_latent_keys(tile_scores& scores, const tile& from) const {
#pragma unroll
    for (int i = 0; i < query_parts<HeadSize>::count; ++i) {
      const int column = query_parts<HeadSize>::first_dimension(i);
      if (column < job_.kv.shape.head_size) {
        const uint4 own = memory().queries.parts[i][thread_index()];
#pragma unroll
        for (int part = 0; part < tile::positions / 8; part += 2) {
          std::uint32_t keys[4];
          ptx::load_matrices(keys, from.keys.square(8 * part, column));
          ptx::multiply_add<Type>(scores[part], {own.x, own.y, own.z, own.w}, keys[0], keys[2]);
          ptx::multiply_add<Type>(scores[part + 1], {own.x, own.y, own.z, own.w}, keys[1], keys[3]);
        }
      }
    }
    memory().queries.add_terms(scores);
  }

  __device__ void multiply_keys(tile_scores& scores, const tile& from) const {
#pragma unroll
    for (int i = 0; i < HeadSize / 32; ++i) {
      const uint4 left = memory().queries.parts[2 * i][thread_index()];
      const uint4 right = memory().queries.parts[2 * i + 1][thread_index()];
#pragma unroll
      for (int part = 0; part < tile::positions / 8; ++part) {
        std::uint32_t keys[4];
        ptx::load_matrices(keys, from.keys.strip(8 * part, 32 * i));
        ptx::multiply_add<Type>(scores[part], {left.x, left.y, left.z, left.w}, keys[0], keys[1]);
        ptx::multiply_add<Type>(scores[part], {right.x, right.y, right.z, right.w}, keys[2],
                                keys[3]);
      }
    }
  }

  /// As powers of two, and minus infinity where a query does not see a position.
  __device__ void score(tile_scores& scores, const tile& from, int start) const {
    if constexpr (is_latent) {
      multiply_latent_keys(scores, from);
    } else {
      multiply_keys(scores, from);
    }
    const float scale = apply_cap(scores) * log2_of_e;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int offset = start + lane_index() % 4 * 2;
      const int least = first_seen(own_query(side)) - offset;
      const int beyond = end_seen(own_query(side)) - offset;
#pragma unroll
      for (int i = 0; i < tile::positions / 4; ++i) {
        const int place = i / 2 * 8 + i % 2;
        float& entry = scores[i / 2][2 * side + i % 2];
        entry = place >= least && place < beyond ? entry * scale : -INFINITY;
      }
    }
  }

  /// Gives the factor that the scores still lack.
  __device__ float apply_cap(tile_scores& scores) const {
    const float cap = job_.params.soft_cap;
    if (cap == 0) {
      return job_.params.scale;
    }
    const float rate = __fdividef(2 * log2_of_e * job_.params.scale, cap);
#pragma unroll
    for (int i = 0; i < tile::positions / 2; ++i) {
      float& entry = scores[i / 4][i % 4];
      entry = 1 - __fdividef(2, ptx::exp2(entry * rate) + 1);
    }
    return cap;
  }

  __device__ float sink_weight(int query, int side) const {
    const float* sinks = job_.params.sinks;
    return sinks != nullptr ? ptx::exp2(sinks[head_of(query)] * log2_of_e - state_.best[side]) : 0;
  }

  __device__ void add_values(const tile_scores& weights, const tile& from) {
#pragma unroll
    for (int part = 0; part < tile::positions / 16; ++part) {
      const auto& left = weights[2 * part];
      const auto& right = weights[2 * part + 1];
      const std::uint32_t packed[4] = {
          ptx::pack<Type>(left[0], left[1]), ptx::pack<Type>(left[2], left[3]),
          ptx::pack<Type>(right[0], right[1]), ptx::pack<Type>(right[2], right[3])};
#pragma unroll
      for (int i = 0; i < dimensions / 16; ++i) {
        std::uint32_t values[4];
        if constexpr (is_latent) {
          const int column = first_dimension() + 16 * i;
          if (column >= job_.kv.shape.latent_size) {
            continue;
          }
          ptx::load_matrices_transposed(values, from.keys.square(16 * part, column));
        } else {
          ptx::load_matrices_transposed(values, from.values.square(16 * part, 16 * i));
        }
        ptx::multiply_add<Type>(state_.sums[2 * i], packed, values[0], values[1]);
        ptx::multiply_add<Type>(state_.sums[2 * i + 1], packed, values[2], values[3]);
      }
    }
  }

  /// The earlier stretches wait in memory, since registers have no room for a second state.
  __device__ void close_stretch(bool has_earlier, bool has_later) {
    const int index = block_index() * attention_warps + warp_index();
    float* partial = job_.room.own_partials + index * partial_floats(HeadSize);
    if (has_earlier) {
      state_.merge(partial, sides());
    }
    if (has_later) {
      state_.park(partial, sides());
      state_.clear();
    }
  }

  /// Parks this block's stretch. The last block to do so merges them all, and gets true.
  __device__ bool gather_stretches() {
    const int slices = value_slices(job_.kv.shape);
    is_kept_ = false;
    const int stretches = divide_up(end_seen(task_.queries - 1), stretch_positions);
    const int warps = divide_up(task_.queries, warp_queries);
    const auto partial = [&](int stretch) {
      const int index = task_.first_partial + stretch * warps + min(warp_index(), warps - 1);
      return job_.room.shared_partials + (index * slices + slice_) * partial_floats(HeadSize);
    };
    state_.park(partial(task_.stretch), sides());
    __threadfence();
    __syncthreads();
    int* arrivals = job_.room.arrivals + task_.first_partial * slices + slice_;
    bool is_last = false;
    if (thread_index() == 0 && atomicAdd(arrivals, 1) == stretches - 1) {
      *arrivals = 0;
      is_last = true;
      __threadfence();
    }
    if (__syncthreads_or(is_last ? 1 : 0) == 0) {
      return false;
    }
    state_.clear();
    const int first = run_.window.keep > 0 ? 0 : first_seen(0) / stretch_positions;
    for (int stretch = first; stretch < stretches; ++stretch) {
      state_.merge(partial(stretch), sides());
    }
    return true;
  }

  __device__ void store_outputs() const {
    if (!warp_has_queries()) {
      return;
    }
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int query = min(own_query(side), task_.queries - 1);
      const float factor =
          1 / (reduce_lanes<4>(state_.total[side], sum_of{}) + sink_weight(query, side));
      void* row = job_.out.slice(task_.first_row + token_of(query), 1).data;
      const int size = job_.kv.shape.value_size();
      const int first_pair = (head_of(query) * size + first_dimension()) / 2 + lane_index() % 4;
      const int present = side < sides() ? (size - first_dimension()) / 8 : 0;
#pragma unroll
      for (int part = 0; part < dimensions / 8; ++part) {
        if (part < present) {
          store_pair(job_.out.type, row, first_pair + 4 * part,
                     state_.sums[part][2 * side] * factor,
                     state_.sums[part][2 * side + 1] * factor);
        }
      }
    }
  }

  const attention_job& job_;
  const attention_task& task_;
  int slice_;
  step_row run_;          ///< The run's first row, with this layer's table.
  bool is_kept_ = false;  ///< Whether it is at the kept tokens of a window, or at the recent ones.
  online_softmax<dimensions> state_;
};

template <number_type Type, int HeadSize, bool Scaled = false>
__global__ void __launch_bounds__(threads, 2) tiled_attention(attention_job job) {
  const task_list& list = job.step.header->attention[job.params.micro_batch];
  const auto* tasks = reinterpret_cast<const attention_task*>(job.step.pool + list.tasks_at);
  constexpr bool is_latent = HeadSize == latent_head_size;
  const int slices = is_latent ? 1 : value_slices(job.kv.shape);
  for (int i = block_index(); i < list.count * slices; i += job.room.blocks) {
    const attention_task task = tasks[i / slices];
    task_runner<Type, HeadSize, Scaled>(job, task, is_latent ? warp_index() : i % slices).run();
  }
}

template <int HeadSize>
void launch_for(cudaStream_t stream, const attention_job& job) {
  if (is_scaled(job.kv.shape.type)) {
    launch(tiled_attention<number_type::f16, HeadSize, true>,
           {dim3(job.room.blocks), threads, sizeof(block_memory<HeadSize, true>)}, stream, job);
    return;
  }
  launch(job.kv.shape.type == number_type::f16 ? tiled_attention<number_type::f16, HeadSize>
                                               : tiled_attention<number_type::bf16, HeadSize>,
         {dim3(job.room.blocks), threads, sizeof(block_memory<HeadSize, false>)}, stream, job);
}

}  // namespace

void enqueue_tiled(cudaStream_t stream, const attention_job& job) {
  const int size = padded_head_size(job.kv.shape);
  if (size == 64) {
    launch_for<64>(stream, job);
  } else if (size == 128) {
    launch_for<128>(stream, job);
  } else if (size == 256) {
    launch_for<256>(stream, job);
  } else {
    launch_for<latent_head_size>(stream, job);
  }
}

}  // namespace troupe::gpu
