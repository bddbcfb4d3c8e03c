#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.hpp"
#include "selftest/operation_checks.hpp"
#include "selftest/rig.hpp"
#include "selftest/rounding.hpp"

namespace troupe::selftest {
namespace {

using enum number_type;

constexpr int kv_heads = 2;

/// A sequence of which the last `fresh` tokens attend. All of those lie past the wrap.
struct window_case {
  int keep = 0;
  int recent = 0;
  int length = 0;
  int fresh = 0;
  std::int64_t dropped = 0;
  number_type type = f32;
  int head_size = 16;
  int group = 1;
  int reach = 0;

  int query_size() const { return kv_heads * group * head_size; }
  int qkv_size() const { return kv_heads * (group + 2) * head_size; }
  float scale() const { return 4 / std::sqrt(static_cast<float>(head_size)); }
};

/// The first query is zero. It takes the plain mean, which shows a single place that is missed.
table inputs_of(const window_case& shape, int first, int count) {
  table qkv;
  for (int position = first; position < first + count; ++position) {
    table row = random_table(1, shape.qkv_size(), position + 1);
    std::fill_n(row.values.begin(), shape.head_size, 0.0F);
    qkv.append(row);
  }
  return qkv;
}

/// One layer's attention, with rotations from the device, on a cache that begins full of NaN.
class window_rig {
public:
  window_rig(const backend_factory& open, const window_case& shape, int block_tokens, int places)
      : shape_(shape),
        kv_{1, kv_heads, shape.head_size, block_tokens, shape.type},
        blocks_(divide_up(places, block_tokens)),
        device_(open, {.rows = shape.length,
                       .slots = 1,
                       .length = places,
                       .query_heads = kv_heads * shape.group,
                       .kv = kv_,
                       .vocabulary = 1}),
        cache_(device_->create_kv_storage(kv_, static_cast<int>(blocks_.size()))) {
    std::iota(blocks_.rbegin(), blocks_.rend(), 0);
    std::vector<float> frequencies(shape.head_size / 2);
    for (int i = 0; i < std::ssize(frequencies); ++i) {
      frequencies[i] = 1 / static_cast<float>(1 + i * i);
    }
    frequencies_ = device_->upload(frequencies);
    const std::vector<std::byte> not_numbers(kv_.block_bytes(), std::byte{0xff});
    for (const block_id block : blocks_) {
      cache_->write_block(block, not_numbers);
    }
  }

  /// Only stores the rows unless `attends`.
  table run(const table& inputs, int first_position, const window_view& window, bool attends) {
    batch step;
    step.add_run(std::vector<token_id>(inputs.rows), first_position, blocks_, window);
    const tensor_view qkv = device_.input(inputs);
    const head_params heads{.rotations = device_.output(inputs.rows, shape_.head_size),
                            .rebased_rotations = device_.output(inputs.rows, shape_.head_size),
                            .rebased_queries = device_.output(inputs.rows, shape_.query_size())};
    const tensor_view out = device_.output(inputs.rows, shape_.query_size());
    device_.run(step, [&](step_extent) {
      device_->rotations(heads.rotations, heads.rebased_rotations, {frequencies_});
      device_->store_heads(*cache_, 0, qkv, heads);
      if (attends) {
        device_->attend(out, qkv, *cache_, 0,
                        {shape_.scale(), shape_.reach, heads.rebased_queries});
      }
    });
    return device_.read_output(out);
  }

private:
  window_case shape_;
  kv_shape kv_;
  std::vector<block_id> blocks_;
  rig device_;
  std::unique_ptr<kv_storage> cache_;
  const float* frequencies_ = nullptr;
};

/// In runs of `run_tokens`, with `spare_parts` of attention between the kept places and the others.
table attend_in_window(const backend_factory& open, const window_case& shape, int block_tokens,
                       int spare_parts, int run_tokens) {
  // So that the first recent place is in the middle of a tile, at the start of a page.
  const int first_place = round_up(shape.keep, window_alignment) +
                          (spare_parts + 1) * window_alignment - kv_granularity;
  const window_view window{shape.keep, shape.recent, first_place - shape.keep, shape.dropped};
  window_rig device(open, shape, block_tokens, window.place(shape.length));
  if (shape.keep > 0) {
    device.run(inputs_of(shape, 0, shape.keep), 0, {}, false);
  }
  const int cached = shape.length - shape.fresh;
  if (cached > shape.keep) {
    device.run(inputs_of(shape, shape.keep, cached - shape.keep), shape.keep, window, false);
  }
  table out;
  for (int first = cached; first < shape.length; first += run_tokens) {
    const int count = std::min(run_tokens, shape.length - first);
    out.append(device.run(inputs_of(shape, first, count), first, window, true));
  }
  return out;
}

/// What a window stands for: each token at the end of a prompt of just the tokens that it sees.
table attend_afresh(const backend_factory& open, const window_case& shape) {
  window_rig device(open, shape, kv_granularity, shape.length);
  table out;
  for (int position = shape.length - shape.fresh; position < shape.length; ++position) {
    const int first_recent = std::max(shape.keep, position + 1 - shape.recent);
    table earlier = inputs_of(shape, first_recent, position - first_recent);
    if (shape.keep > 0) {
      device.run(inputs_of(shape, 0, shape.keep), 0, {}, false);
    }
    if (earlier.rows > 0) {
      device.run(earlier, shape.keep, {}, false);
    }
    out.append(device.run(inputs_of(shape, position, 1), shape.keep + earlier.rows, {}, true));
  }
  return out;
}

/// An output is a weighted mean of values up to 1, so it moves by no more than the scores do. The
/// two sides round other rotations of each key, and a prompt's angles are rounded to f32.
table bounds_for(const window_case& shape) {
  const int size = shape.keep + shape.recent;
  const double spread = shape.scale() * std::sqrt(shape.head_size / 3.0);
  const double angle_error =
      FLT_EPSILON * (size + 8) + DBL_EPSILON * static_cast<double>(shape.dropped);
  const double score_error = unit_roundoff(shape.type) * (2 + spread) +
                             spread * (angle_error + sum_error(shape.head_size));
  // Tensor cores take a scaled cache's values in f16.
  const double mean_error = 2 * sum_error(size) + (is_scaled(shape.type) ? unit_roundoff(f16) : 0);
  table bounds =
      filled_table(shape.fresh, shape.query_size(), static_cast<float>(mean_error + score_error));
  for (int row = 0; row < shape.fresh; ++row) {
    std::fill_n(bounds.row(row).begin(), shape.head_size, mean_error);
  }
  return bounds;
}

}  // namespace

void check_window(examination& exam) {
  std::vector<window_case> cases = {
      {.keep = 2, .recent = 9, .length = 20, .fresh = 9},
      {.keep = 4, .recent = 30, .length = 12, .fresh = 8, .dropped = 1LL << 33, .type = f16},
      {.keep = 0, .recent = 1, .length = 3, .fresh = 2, .dropped = 7, .type = f16},
      {.keep = 70,
       .recent = 40,
       .length = 140,
       .fresh = 20,
       .type = f16,
       .head_size = 64,
       .group = 4},
      {.keep = 6, .recent = 10, .length = 14, .fresh = 8, .dropped = 99, .type = bf16, .reach = 7},
      {.keep = 515, .recent = 20, .length = 560, .fresh = 3, .dropped = 5000, .type = f16},
      {.keep = 5, .recent = 20, .length = 40, .fresh = 4, .dropped = 11, .type = int8},
      {.keep = 18, .recent = 9, .length = 30, .fresh = 4, .type = fp8, .head_size = 272},
  };
  if (exam.is_full()) {
    cases.push_back({4, 1020, 1100, 40, 20'000, f16, 128, 4});
    cases.push_back({600, 700, 1340, 20, 3, bf16, 256, 2});
  }
  for (const window_case& shape : cases) {
    exam.begin_case(fmt::format("{} kept and {} recent tokens of {}, heads of {}, {}", shape.keep,
                                shape.recent, shape.length, shape.head_size, name_of(shape.type)));
    const table whole = attend_in_window(exam.device(), shape, kv_granularity, 0, shape.fresh);
    exam.expect_near(whole, attend_afresh(exam.twin(), shape), bounds_for(shape));
    exam.expect_equal(attend_in_window(exam.device(), shape, 48, 1, 1), whole);
  }
}

}  // namespace troupe::selftest
