#include <algorithm>
#include <cfloat>

#include "base/arithmetic.hpp"
#include "gpu/kernels/experts.hpp"
#include "gpu/kernels/launch.cuh"
#include "gpu/kernels/threads.cuh"

namespace troupe::gpu {
namespace {

// Routing. A warp takes a row, and each lane has every 32nd expert or group to itself.

static_assert(max_expert_choices <= warp_threads);

constexpr float excluded = -INFINITY;

template <class Action>
__device__ void for_own(int count, Action action) {
  for (int i = thread_index(); i < count; i += block_threads()) {
    action(i);
  }
}

__device__ float sigmoid(float x) {
  return 1 / (1 + expf(-x));
}

__device__ void weigh(float* weights, const float* scores, const routing_params& params) {
  if (params.function == score_function::sigmoid) {
    for_own(params.experts, [&](int i) { weights[i] = sigmoid(scores[i]); });
    return;
  }
  float best = excluded;
  for_own(params.experts, [&](int i) { best = fmaxf(best, scores[i]); });
  best = reduce_lanes(best, larger_of{});
  float total = 0;
  for_own(params.experts, [&](int i) {
    weights[i] = expf(scores[i] - best);
    total += weights[i];
  });
  total = reduce_lanes(total, sum_of{});
  for_own(params.experts, [&](int i) { weights[i] /= total; });
}

/// Gives the first of the best, and excludes it.
__device__ int take_best(float* merits, int count) {
  int own = lane_index();
  float own_merit = excluded;
  for_own(count, [&](int i) {
    if (merits[i] > own_merit) {
      own = i;
      own_merit = merits[i];
    }
  });
  const float best = reduce_lanes(own_merit, larger_of{});
  const int first = reduce_lanes(own_merit == best ? own : count, smaller_of{});
  if (first == own) {
    merits[first] = excluded;
  }
  return first;
}

__device__ void exclude_lesser_groups(float* merits, float* worths, const routing_params& params) {
  const int size = params.experts / params.groups;
  __syncwarp();
  for_own(params.groups, [&](int group) {
    float best = merits[group * size];
    float second = excluded;
    for (int i = group * size + 1; i < (group + 1) * size; ++i) {
      second = fmaxf(second, fminf(best, merits[i]));
      best = fmaxf(best, merits[i]);
    }
    worths[group] = fmaxf(best + second, -FLT_MAX);
  });
  for (int taken = 0; taken < params.chosen_groups; ++taken) {
    take_best(worths, params.groups);
  }
  __syncwarp();
  for_own(params.experts, [&](int i) {
    if (worths[i / size] != excluded) {
      merits[i] = excluded;
    }
  });
}

__global__ void route(route_job job) {
  const routing_params& params = job.params;
  float* out = job.routes.row(block_index());
  if (job.first_row + block_index() >= job.step.header->rows) {
    for_own(job.routes.columns, [&](int i) { out[i] = i < params.choices ? no_expert : 0; });
    return;
  }
  const float* scores = job.scores.row(block_index());
  auto* weights = reinterpret_cast<float*>(ptx::shared_memory());
  float* merits = weights + params.experts;
  weigh(weights, scores, params);
  for_own(params.experts, [&](int i) {
    // A NaN still gets distinct experts, and goes on in their weights.
    const float bias = params.choice_bias != nullptr ? params.choice_bias[i] : 0;
    merits[i] = fmaxf(weights[i] + bias, -FLT_MAX);
  });
  if (params.chosen_groups < params.groups) {
    exclude_lesser_groups(merits, merits + params.experts, params);
  }
  __syncwarp();
  int own = 0;
  float total = 0;
  for (int choice = 0; choice < params.choices; ++choice) {
    const int expert = take_best(merits, params.experts);
    own = choice == lane_index() ? expert : own;
    total += weights[expert];
  }
  const float divisor = params.renormalizes ? total + least_weight_sum : 1;
  for_own(params.choices, [&](int choice) {
    out[choice] = static_cast<float>(own);
    out[params.choices + choice] = weights[own] / divisor * params.scale;
  });
  if (lane_index() == 0) {
    const bool has_gate = job.scores.columns > params.experts;
    out[2 * params.choices] = has_gate ? sigmoid(scores[params.experts]) : 1;
  }
}

// Sorting, by counting, in one block.

constexpr int max_sort_threads = 1024;

/// Gives `total` and the values of the lanes before this one, and adds all of them to `total`.
__device__ int add_in_turn(int& total, int value) {
  int sum = value;
  for (int distance = 1; distance < warp_threads; distance *= 2) {
    const int earlier = __shfl_up_sync(whole_warp, sum, distance);
    sum += lane_index() >= distance ? earlier : 0;
  }
  const int before = total + sum - value;
  total += __shfl_sync(whole_warp, sum, warp_threads - 1);
  return before;
}

/// One warp lays the groups end to end.
__device__ void line_up(row_group* groups, int count, int tile_rows) {
  int all_rows = 0;
  int all_tiles = 0;
  for (int i = lane_index(); i < round_up(count, warp_threads); i += warp_threads) {
    const int rows = i < count ? groups[i].rows : 0;
    const int first_row = add_in_turn(all_rows, rows);
    const int first_tile = add_in_turn(all_tiles, divide_up(rows, tile_rows));
    if (i < count) {
      groups[i] = {i, first_row, rows, first_tile};
    }
  }
}

__global__ void __launch_bounds__(max_sort_threads) sort_pairs(sort_job job) {
  auto* groups = reinterpret_cast<row_group*>(ptx::shared_memory());
  const int choices = job.routes.columns / 2;
  const int pairs = job.routes.rows * choices;
  const auto group_of = [&](int pair) {
    const int i =
        static_cast<int>(job.routes.row(pair / choices)[pair % choices]) - job.first_expert;
    return i >= 0 && i < job.experts ? groups + i : nullptr;
  };
  for_own(job.experts, [&](int i) { groups[i].rows = 0; });
  for_own(job.tiles.count, [&](int tile) { job.tiles.groups[tile] = row_group{}; });
  __syncthreads();
  for_own_columns(pairs, group_of, [&](int pair, row_group* group) {
    job.places[pair] = group != nullptr ? atomicAdd(&group->rows, 1) : absent;
  });
  __syncthreads();
  if (warp_index() == 0) {
    line_up(groups, job.experts, job.tiles.rows);
  }
  __syncthreads();
  for_own_columns(pairs, group_of, [&](int pair, const row_group* group) {
    if (group != nullptr) {
      job.places[pair] += group->first_row;
      job.input_rows[job.places[pair]] = pair / choices;
    }
  });
  for_own(job.experts, [&](int i) {
    const row_group group = groups[i];
    job.expert_tokens[job.first_expert + i] += group.rows;
    for (int tile = 0; tile * job.tiles.rows < group.rows; ++tile) {
      job.tiles.groups[group.first_tile + tile] = group;
    }
  });
}

// Blending. A thread makes one element.

constexpr int blend_threads = 128;

__global__ void blend(blend_job job) {
  const int column = static_cast<int>(blockIdx.y) * blend_threads + thread_index();
  if (column >= job.out.columns) {
    return;
  }
  const int choices = job.routes.columns / 2;
  const float* weights = job.routes.row(block_index()) + choices;
  const int* places = job.places + block_index() * choices;
  float& out = job.out.row(block_index())[column];
  float sum = job.has_shared ? out * weights[choices] : 0;
  for (int choice = 0; choice < choices; ++choice) {
    if (places[choice] != absent) {
      sum = fmaf(weights[choice], job.results.row(places[choice])[column], sum);
    }
  }
  out = sum;
}

__global__ void deal_turns(turns_job job) {
  const int tiles_each = job.tiles.count / job.matrices;
  for (int tile = thread_index(); tile < job.tiles.count; tile += block_threads()) {
    const int matrix = tile / tiles_each;
    job.tiles.groups[tile] = {matrix, matrix, job.rows, matrix * tiles_each};
  }
}

}  // namespace

void enqueue(cudaStream_t stream, const turns_job& job) {
  launch(deal_turns, {dim3(1), 4 * warp_threads}, stream, job);
}

void enqueue(cudaStream_t stream, const route_job& job) {
  const std::size_t shared_bytes = sizeof(float) * (2 * job.params.experts + job.params.groups);
  launch(route, {dim3(job.routes.rows), warp_threads, shared_bytes}, stream, job);
}

void enqueue(cudaStream_t stream, const sort_job& job) {
  const int items = std::max(job.routes.rows * (job.routes.columns / 2), job.experts);
  const int threads = std::min(round_up(items, warp_threads), int{max_sort_threads});
  launch(sort_pairs, {dim3(1), threads, sizeof(row_group) * job.experts}, stream, job);
}

void enqueue(cudaStream_t stream, const blend_job& job) {
  const dim3 blocks(job.out.rows, divide_up(job.out.columns, blend_threads));
  launch(blend, {blocks, blend_threads}, stream, job);
}

}  // namespace troupe::gpu
