#include "gpu/expert_mixer.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/assert.hpp"
#include "gpu/check.hpp"
#include "gpu/device_matrix.hpp"

namespace troupe::gpu {

expert_mixer::expert_mixer(cudaStream_t stream, const step_limits& limits, int* expert_tokens)
    : stream_(stream),
      experts_(limits.experts),
      max_pairs_(limits.rows * limits.expert_choices),
      max_tiles_(std::max(max_pairs_, limits.query_heads * divide_up(limits.rows, 64))),
      expert_tokens_(expert_tokens),
      places_(make_device_array<int>(max_pairs_, "a step")),
      input_rows_(make_device_array<int>(max_pairs_, "a step")),
      tiles_(make_device_array<row_group>(max_tiles_, "a step")) {}

void expert_mixer::mix(tensor_view out, tensor_view in, tensor_view routes,
                       const expert_params& experts) {
  const auto& up = static_cast<const device_matrix&>(*experts.up);
  const auto& down = static_cast<const device_matrix&>(*experts.down);
  const int choices = routes.columns / 2;
  TROUPE_ASSERT(in.rows * choices <= max_pairs_ && experts.first_expert + up.count() <= experts_);
  TROUPE_ASSERT(in.rows * std::min(choices, up.count()) <=
                std::min(experts.inner.rows, experts.results.rows));
  TROUPE_ASSERT(in.type == up.weights().type && experts.inner.type == down.weights().type);

  const tile_table tiles = tiles_for(in.rows, choices, up.count());
  enqueue(stream_, sort_job{routes, experts.first_expert, up.count(), tiles, places_.get(),
                            input_rows_.get(), expert_tokens_});
  multiply(
      {{experts.inner, in, up.weights(), up.finish(experts.function)}, tiles, input_rows_.get()});
  multiply(
      {{experts.results, experts.inner, down.weights(), down.finish(activation::none)}, tiles});
  enqueue(stream_, blend_job{out, routes, experts.results, places_.get(), experts.has_shared});
}

void expert_mixer::multiply_by_head(tensor_view out, tensor_view in, const weight_matrix& heads) {
  const auto& stack = static_cast<const device_matrix&>(heads);
  const int count = stack.count();
  const int height = tile_rows_for(in.rows);
  const tile_table tiles{tiles_.get(), count * divide_up(in.rows, height), height};
  TROUPE_ASSERT(tiles.count <= max_tiles_ && in.type == stack.weights().type);
  const auto by_head = [count](tensor_view all) {
    return tensor_view{all.data, all.rows * count, all.columns / count, all.type};
  };
  grouped_job job{{by_head(out), by_head(in), stack.weights(), stack.finish(activation::none)},
                  tiles};
  job.all.row_step = count;
  job.is_by_turns = true;
  enqueue(stream_, turns_job{tiles, count, in.rows});
  multiply(job);
}

tile_table expert_mixer::tiles_for(int rows, int choices, int experts_here) const {
  // Loads are uneven, so the tiles suit an expert with twice the mean.
  const int height = tile_rows_for(std::min(rows, divide_up(2 * rows * choices, experts_)));
  // A tile has at least one pair, an expert has at most all rows, and only its last tile has gaps.
  const int pairs = rows * std::min(choices, experts_here);
  const int count = std::min({pairs, experts_here * divide_up(rows, height),
                              (pairs + experts_here * (height - 1)) / height});
  return {tiles_.get(), count, height};
}

void expert_mixer::multiply(const grouped_job& job) {
  if (job.all.is_regular()) {
    enqueue_tiled(stream_, with_inputs_in_order(job));
  } else {
    enqueue_plain(stream_, job);
  }
}

grouped_job expert_mixer::with_inputs_in_order(grouped_job job) {
  if (job.all.weights.input_of_column == nullptr) {
    return job;
  }
  TROUPE_ASSERT(!job.is_by_turns);
  const tensor_view in = job.all.in;
  if (in.columns > reordered_.view.columns) {
    check(cudaStreamSynchronize(stream_), "warm up");
    reordered_ = {};
    reordered_ = {max_pairs_, in.columns, in.type, "a step"};
  }
  const tensor_view in_order{reordered_.view.data, max_pairs_, in.columns, in.type};
  enqueue(stream_, reorder_job{in_order, job});
  job.all.in = in_order;
  job.input_rows = nullptr;
  return job;
}

}  // namespace troupe::gpu
