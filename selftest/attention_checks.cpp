#include <fmt/core.h>

#include <algorithm>

#include "selftest/attention_rig.hpp"
#include "selftest/operation_checks.hpp"
#include "selftest/rounding.hpp"

namespace troupe::selftest {
namespace {

using enum number_type;

/// A norm's sum, and then a rotation that mixes two of its results.
table query_bounds(const attention_case& shape, table queries) {
  for (std::size_t first = 0; first < queries.values.size(); first += shape.head_size) {
    const auto head = std::span(queries.values).subspan(first, shape.head_size);
    const auto [least, most] = std::ranges::minmax(head);
    std::ranges::fill(head, 2 * sum_error(shape.head_size) * std::max(-least, most));
  }
  return queries;
}

/// An output is a weighted mean of values up to 1, so it moves by no more than the scores do.
table attention_bounds(const attention_case& shape, const attention_result& expected,
                       bool is_accelerator) {
  // Tensor cores take queries and probabilities in the cache's type. On any backend, the least
  // difference in a prepared key can tip its rounding to that type.
  const bool may_tip = shape.has_norms || shape.rotated_size > 0;
  const bool rounds = may_tip || (is_accelerator && !is_scaled(shape.type));
  // They take a scaled cache in f16, which rounds its keys and values as well.
  const double widening = is_accelerator && is_scaled(shape.type) ? unit_roundoff(f16) : 0;
  const double roundoff = (rounds ? unit_roundoff(shape.type) : 0) + 2 * widening;
  const int longest = std::ranges::max(shape.sequences, {}, &sequence_lengths::total).total();
  table bounds = expected.out;
  for (std::size_t first = 0; first < bounds.values.size(); first += shape.value_size()) {
    const auto query = std::span(expected.queries.values)
                           .subspan(first / shape.value_size() * shape.head_size, shape.head_size);
    // What the score with a key of random signs is, and so what its roundings add up to.
    const double spread = shape.scale() * euclidean_norm(query);
    double error = 2 * sum_error(longest) + widening;
    if (spread > 0) {
      error += sum_error(shape.head_size) * spread * std::sqrt(shape.head_size);
      error += roundoff * (2 + spread);
      error += 4 * FLT_EPSILON * shape.soft_cap;  // A hyperbolic tangent's error is absolute.
    }
    for (float& bound : std::span(bounds.values).subspan(first, shape.value_size())) {
      bound = bound_when_stored(error, bound, is_accelerator ? shape.out_type() : f32);
    }
  }
  return bounds;
}

void compare_with_twin(examination& exam, const std::vector<attention_case>& cases) {
  const bool is_accelerator = exam.is_accelerator();
  for (const attention_case& shape : cases) {
    exam.begin_case("the queries of " + shape.name());
    const attention_result expected = attention_rig(exam.twin(), shape).attend_all();
    attention_rig device(exam.device(), shape);
    device.spoil_unused();
    const attention_result actual = device.attend_all();
    exam.expect_near(actual.queries, expected.queries, query_bounds(shape, expected.queries));
    exam.begin_case(shape.name());
    exam.expect_near(actual.out, expected.out, attention_bounds(shape, expected, is_accelerator));
  }
}

/// An infinite key or value would turn every later result of its sequence into NaN.
void expect_saturation(examination& exam) {
  exam.begin_case("keys and values beyond the range of float16");
  constexpr int size = 16;
  step_limits limits = cacheless_limits(1, 1, 1);
  limits.kv = {1, 1, size, kv_granularity, f16};
  rig device(exam.device(), limits);
  const auto cache = device->create_kv_storage(limits.kv, 1);
  table heads = filled_table(1, 3 * size, 1e6F);
  std::fill_n(heads.values.begin(), size, 0.0F);
  heads.values.back() = -1e6F;
  table expected = filled_table(1, size, largest_f16);
  expected.values.back() = -largest_f16;
  const tensor_view qkv = device.input(heads);
  const tensor_view out = device.output(1, size);
  device.run(single_run(1), [&](step_extent) {
    device->store_heads(*cache, 0, qkv, {});
    device->attend(out, qkv, *cache, 0, {});
  });
  exam.expect_equal(device.read_output(out), expected);
}

attention_case real_case(const model_shape& model, std::vector<sequence_lengths> sequences) {
  return {std::move(sequences), model.kv_heads, model.group, model.head_size, bf16};
}

/// Each sequence alone, in short runs and long ones. After 500 cached tokens, those at positions
/// 511 and 512 are each a run of their own. A run goes on to the end of a span.
table attend_in_pieces(attention_rig& device, const attention_case& shape) {
  constexpr std::array counts = {1, 10, 1, 1, 2, 33, 1, 129};
  table out;
  for (int sequence = 0; sequence < std::ssize(shape.sequences); ++sequence) {
    const sequence_lengths lengths = shape.sequences[sequence];
    for (int turn = 0, first = lengths.cached; first < lengths.total(); ++turn) {
      const int end = std::min(first + counts[turn % counts.size()], lengths.total());
      const int count = shape.last_seen(sequence, end - 1) + 1 - first;
      out.append(device.attend({{sequence, first, count}}).out);
      first += count;
    }
  }
  return out;
}

}  // namespace

void check_store_heads(examination& exam) {
  std::vector<attention_case> cases = {
      {.sequences = {{0, 3}}, .has_norms = true},
      {.sequences = {{14, 2}, {0, 15}},
       .kv_heads = 2,
       .group = 3,
       .head_size = 64,
       .type = f16,
       .rotated_size = 64},
      {.sequences = {{9, 7}}, .group = 2, .head_size = 80, .has_norms = true, .rotated_size = 80},
      {.sequences = {{11, 4}},
       .kv_heads = 3,
       .head_size = 128,
       .type = bf16,
       .has_norms = true,
       .rotated_size = 128},
      {.sequences = {{12, 3}}, .group = 2, .head_size = 96, .type = f16, .rotated_size = 24},
      {.sequences = {{13, 3}},
       .head_size = max_head_size,
       .has_norms = true,
       .rotated_size = max_head_size},
      {.sequences = {{14, 4}},
       .kv_heads = 2,
       .head_size = 80,
       .type = int8,
       .has_norms = true,
       .rotated_size = 48},
      {.sequences = {{9, 5}, {3, 1}},
       .kv_heads = 3,
       .group = 2,
       .head_size = 48,
       .has_norms = true,
       .rotated_size = 48,
       .norms_span_heads = true},
  };
  if (exam.is_full()) {
    attention_case shape = real_case(exam.real_model(), {{100, 70}, {33, 1}});
    shape.has_norms = true;
    shape.rotated_size = shape.head_size;
    cases.push_back(shape);
  }
  compare_with_twin(exam, cases);
  expect_saturation(exam);
}

void check_attend(examination& exam) {
  std::vector<attention_case> cases = {
      {.sequences = {{0, 1}}},
      {.sequences = {{0, 1}}, .type = bf16},
      {.sequences = {{0, 17}, {30, 1}, {10, 6}},
       .kv_heads = 2,
       .group = 3,
       .head_size = 64,
       .type = f16},
      {.sequences = {{0, 65}}, .head_size = 32, .type = f16, .narrows = true},
      {.sequences = {{22, 10}, {63, 1}},
       .group = 7,
       .head_size = 80,
       .type = bf16,
       .narrows = true},
      {.sequences = {{47, 17}, {64, 1}},
       .kv_heads = 2,
       .group = 4,
       .head_size = 128,
       .type = bf16,
       .block_tokens = 32},
      {.sequences = {{24, 9}, {31, 1}}, .group = 8, .head_size = 256, .type = f16},
      {.sequences = {{28, 3}}, .group = 2, .head_size = 144, .type = bf16},
      {.sequences = {{12, 3}, {15, 1}}, .group = 17, .type = f16},
      {.sequences = {{13, 2}, {15, 1}}, .group = 71, .type = bf16},
      {.sequences = {{14, 4}}, .head_size = max_head_size, .type = f16},
      {.sequences = {{40, 5}, {15, 1}}, .kv_heads = 2, .group = 3, .head_size = 48, .window = 21},
      {.sequences = {{0, 15}}, .head_size = 48, .type = f16, .window = 1},
      {.sequences = {{70, 9}}, .group = 2, .type = f16, .sharpness = 150},
      {.sequences = {{500, 70}},
       .group = 3,
       .head_size = 32,
       .type = f16,
       .window = 45,
       .block_tokens = 48},
      {.sequences = {{1018, 22}, {512, 1}}, .group = 3, .head_size = 64, .type = bf16},
      {.sequences = {{0, 17}, {30, 1}}, .kv_heads = 2, .group = 3, .head_size = 64, .type = fp8},
      {.sequences = {{60, 7}}, .group = 2, .head_size = 80, .type = int8, .block_tokens = 32},
      {.sequences = {{33, 2}}, .head_size = 144, .type = fp8, .block_tokens = 48},
      {.sequences = {{14, 4}}, .head_size = 272, .type = int8, .block_tokens = 32},
      {.sequences = {{17, 1}}, .head_size = max_head_size, .type = fp8},
      {.sequences = {{505, 12}, {513, 1}}, .type = int8, .window = 300},
  };
  if (exam.is_full()) {
    const model_shape model = exam.real_model();
    cases.push_back(real_case(model, {{4100, 1}, {1530, 12}, {0, 130}, {511, 1}}));
    cases.push_back(real_case(model, {{2040, 20}, {1600, 1}}));
    cases.back().window = 1024;
    cases.back().type = f16;
    for (const number_type type : {fp8, int8}) {
      cases.push_back(real_case(model, {{2100, 1}, {500, 70}}));
      cases.back().type = type;
    }
    cases.push_back({.sequences = {{33'000, 2}},
                     .group = 4,
                     .head_size = 64,
                     .type = f16,
                     .block_tokens = 256});
    cases.push_back({.sequences = {{1000, 40}, {700, 1}}, .group = 2, .head_size = 256});
  }
  compare_with_twin(exam, cases);
}

void check_caps_and_sinks(examination& exam) {
  std::vector<attention_case> cases = {
      {.sequences = {{0, 19}, {40, 1}}, .group = 2, .soft_cap = 2},
      {.sequences = {{0, 19}, {40, 1}}, .kv_heads = 2, .group = 3, .has_sinks = true},
      {.sequences = {{60, 9}}, .head_size = 144, .type = f16, .sharpness = 150, .soft_cap = 50},
      {.sequences = {{0, 25}, {513, 1}},
       .kv_heads = 2,
       .group = 3,
       .head_size = 64,
       .type = bf16,
       .window = 300,
       .soft_cap = 3,
       .has_sinks = true},
      {.sequences = {{30, 5}}, .group = 3, .type = int8, .soft_cap = 3, .has_sinks = true},
  };
  if (exam.is_full()) {
    cases.push_back(real_case(exam.real_model(), {{2100, 1}, {500, 70}}));
    cases.back().soft_cap = 5;
    cases.back().has_sinks = true;
  }
  compare_with_twin(exam, cases);
}

void check_spans(examination& exam) {
  constexpr row_range everything{0, 1 << 20};
  std::vector<attention_case> cases = {
      {.sequences = {{0, 10}, {0, 1}, {0, 35}}, .kv_heads = 2, .spans = {everything}},
      {.sequences = {{0, 70}, {0, 17}}, .head_size = 32, .type = f16, .spans = {everything}},
      {.sequences = {{3, 40}}, .group = 3, .type = fp8, .window = 9, .spans = {{5, 2}, {12, 25}}},
      {.sequences = {{500, 20}}, .group = 2, .type = bf16, .spans = {{505, 12}}},
      {.sequences = {{500, 70}}, .head_size = 64, .type = f16, .spans = {{502, 60}}},
  };
  if (exam.is_full()) {
    cases.push_back({.sequences = {{0, 512}, {0, 10}, {0, 129}},
                     .kv_heads = 12,
                     .head_size = 32,
                     .type = f16,
                     .spans = {everything}});
    cases.push_back(real_case(exam.real_model(), {{100, 600}, {900, 1}}));
    cases.back().spans = {{120, 256}, {400, 256}};
  }
  compare_with_twin(exam, cases);
}

void check_latent_attention(examination& exam) {
  std::vector<attention_case> cases = {
      {.sequences = {{3, 15}, {20, 1}},
       .group = 3,
       .head_size = 48,
       .has_norms = true,
       .rotated_size = 16,
       .latent_size = 32},
      {.sequences = {{0, 35}},
       .group = 5,
       .head_size = 32,
       .type = f16,
       .window = 21,
       .block_tokens = 32,
       .rotated_size = 16,
       .latent_size = 16},
      {.sequences = {{33, 2}},
       .group = 17,
       .head_size = 576,
       .type = bf16,
       .narrows = true,
       .rotated_size = 64,
       .latent_size = 512},
      {.sequences = {{3, 1}}, .group = 128, .head_size = 576, .type = f16, .latent_size = 512},
      {.sequences = {{515, 1}, {510, 3}},
       .group = 18,
       .head_size = 160,
       .type = f16,
       .latent_size = 144},
      {.sequences = {{30, 5}}, .group = 2, .head_size = 576, .type = int8, .latent_size = 512},
      {.sequences = {{30, 5}},
       .group = 2,
       .head_size = 48,
       .type = fp8,
       .block_tokens = 32,
       .latent_size = 32},
  };
  for (const number_type type : {f16, bf16, fp8}) {
    if (exam.is_full()) {
      cases.push_back({.sequences = {{1100, 1}, {510, 4}},
                       .group = 128,
                       .head_size = 576,
                       .type = type,
                       .latent_size = 512});
    }
  }
  compare_with_twin(exam, cases);
}

void check_attend_invariance(examination& exam) {
  std::vector<attention_case> cases = {
      {.sequences = {{500, 16}},
       .group = 17,
       .head_size = 48,
       .type = bf16,
       .has_norms = true,
       .rotated_size = 16,
       .latent_size = 32},
      {.sequences = {{500, 40}},
       .group = 2,
       .type = f16,
       .soft_cap = 3,
       .has_sinks = true,
       .spans = {{508, 7}, {520, 15}}},
      {.sequences = {{0, 19}, {0, 1}, {3, 3}}, .kv_heads = 2, .group = 2, .head_size = 32},
      {.sequences = {{20, 50}, {9, 1}},
       .group = 7,
       .head_size = 80,
       .type = bf16,
       .narrows = true,
       .has_norms = true,
       .rotated_size = 80},
      {.sequences = {{20, 15}}, .group = 18, .head_size = 144, .type = f16},
      {.sequences = {{500, 70}}, .group = 2, .head_size = 32, .type = f16, .window = 21},
      {.sequences = {{1012, 70}, {5, 2}}, .group = 4, .head_size = 64, .type = bf16},
      {.sequences = {{20, 50}, {9, 1}},
       .group = 3,
       .head_size = 80,
       .type = fp8,
       .rotated_size = 80},
      {.sequences = {{500, 20}, {5, 2}}, .group = 2, .type = int8},
      // Drafts with more queries than a GPU's block takes, which cross into another stretch.
      {.sequences = {{1010, 21}}, .group = 7, .type = bf16, .draft_rows = 32},
      {.sequences = {{509, 7}},
       .group = 6,
       .head_size = 32,
       .type = f16,
       .rotated_size = 16,
       .latent_size = 16,
       .draft_rows = 32},
  };
  if (exam.is_full()) {
    const model_shape model = exam.real_model();
    cases.push_back(real_case(model, {{0, 1200}, {4084, 300}, {700, 1}}));
    cases.push_back(real_case(model, {{1524, 600}}));
    cases.back().window = 1000;
  }
  for (attention_case& shape : cases) {
    exam.begin_case(shape.name());
    const table whole = attention_rig(exam.device(), shape).attend_all().out;
    shape.block_tokens = 48;
    shape.draft_rows = 0;
    attention_rig device(exam.device(), shape);
    exam.expect_equal(attend_in_pieces(device, shape), whole);
  }
}

void check_micro_batches(examination& exam) {
  // The border falls in a short run, between runs, in a long run, and between two stretches.
  std::vector<attention_case> cases = {
      {.sequences = {{2, 1}, {3, 6}, {0, 2}}, .kv_heads = 2, .has_norms = true, .rotated_size = 16},
      {.sequences = {{20, 1}, {3, 1}}, .type = f16, .rotated_size = 16},
      {.sequences = {{2, 5}}, .kv_heads = 2, .has_norms = true, .norms_span_heads = true},
      {.sequences = {{0, 45}, {9, 1}}, .group = 3, .type = int8, .window = 21, .rotated_size = 8},
      {.sequences = {{513, 1}, {510, 5}}, .group = 2, .type = bf16, .narrows = true},
      {.sequences = {{2, 7}},
       .group = 3,
       .head_size = 32,
       .type = f16,
       .rotated_size = 16,
       .latent_size = 16},
      // It would fall in a span, and then it falls just after one.
      {.sequences = {{0, 12}}, .type = f16, .spans = {{4, 5}}},
      {.sequences = {{0, 12}}, .type = f16, .spans = {{2, 4}, {6, 3}}},
  };
  if (exam.is_full()) {
    cases.push_back(real_case(exam.real_model(), {{700, 1}, {1000, 600}, {4084, 1}}));
  }
  for (attention_case& shape : cases) {
    exam.begin_case(shape.name());
    const attention_result whole = attention_rig(exam.device(), shape).attend_all();
    shape.split = {2, 2};
    attention_rig device(exam.device(), shape);
    device.spoil_unused();
    const attention_result split = device.attend_all();
    exam.expect_equal(split.queries, whole.queries);
    exam.expect_equal(split.out, whole.out);
  }
}

}  // namespace troupe::selftest
