#include <fmt/core.h>

#include <algorithm>

#include "selftest/dequantized_matrix.hpp"
#include "selftest/operation_checks.hpp"
#include "selftest/random_matrix.hpp"
#include "selftest/random_quantized.hpp"
#include "selftest/rig.hpp"
#include "selftest/rounding.hpp"

namespace troupe::selftest {
namespace {

using enum number_type;
constexpr activation silu = activation::silu;

struct quantized_case {
  std::vector<const char*> formats;  ///< Of its parts.
  int rows = 0;
  matrix_shape matrix;  ///< Its function is none or SiLU.
  number_type type = f16;
  bool has_bias = false;
  bool shuffled = false;

  number_type out_type() const { return matrix.gated ? type : f32; }

  matrix_source source(std::uint64_t seed = 1) const {
    matrix_source result{.gated = matrix.gated, .type = type};
    const auto parts = static_cast<int>(formats.size());
    for (int part = 0; part < parts; ++part) {
      const int count = matrix.rows() * (part + 1) / parts - matrix.rows() * part / parts;
      result.parts.push_back(random_quantized(quantization_named(formats[part]).format, count,
                                              matrix.inputs, seed * parts + part, shuffled));
    }
    if (has_bias) {
      result.bias = random_table(1, matrix.rows(), seed + 2).values;
    }
    return result;
  }

  /// With outliers, as models have them.
  table rough_inputs() const {
    table in = random_table(rows, matrix.inputs, 2);
    for (std::size_t i = 0; i < in.values.size(); i += 101) {
      in.values[i] *= 30;
    }
    return rounded(in, type);
  }

  std::string name() const {
    std::string parts;
    for (const char* format : formats) {
      parts += fmt::format("{}{}", parts.empty() ? "" : " + ", format);
    }
    return fmt::format("{} rows of {} inputs and {} outputs, {} as {}{}{}{}", rows, matrix.inputs,
                       matrix.outputs, parts, name_of(type), has_bias ? ", bias" : "",
                       matrix.gated ? ", gated" : "", shuffled ? ", shuffled" : "");
  }
};

/// Each format with one row, a few and many. Sizes lie on either side of blocks, groups and spans.
std::vector<quantized_case> edge_cases() {
  constexpr std::array few_rows = {2, 3, 4, 5, 7, 8};
  constexpr std::array many_rows = {9, 13, 17, 33};
  constexpr std::array outputs = {7, 16, 17, 33, 9};
  std::vector<quantized_case> cases;
  for (int turn = 0; const named_quantization& each : checked_quantizations) {
    const std::vector formats = {each.name};
    const bool is_odd = turn % 2 == 1;
    cases.push_back({formats, 1, {outputs[turn % 5], is_odd ? 544 : 304}, f16, turn % 3 == 0});
    cases.push_back({formats,
                     few_rows[turn % 6],
                     {outputs[(turn + 1) % 5], is_odd ? 131 : 264, true, silu},
                     all_types[turn % 3],
                     is_odd,
                     turn % 4 == 0});
    cases.push_back({formats,
                     many_rows[turn % 4],
                     {outputs[(turn + 2) % 5], is_odd ? 288 : 256},
                     is_odd ? f16 : bf16});
    ++turn;
  }
  cases.insert(cases.end(), {{{"Q8_0"}, 1, {1, 1}},
                             {{"Q4_0"}, 2, {3, 15, false, silu}, bf16, true},
                             {{"Q8_0"}, 3, {9, 2112}, bf16},
                             {{"Q4_K"}, 5, {9, 2304}},
                             {{"fp8 in blocks"}, 2, {9, 1100}},
                             {{"Q4_0"}, 200, {18, 64}},
                             {{"AWQ"}, 1, {130, 128}, f16, false, true},
                             {{"AWQ", "AWQ"}, 20, {24, 256, true, silu}, f16, false, true},
                             {{"Q4_K", "Q4_K", "Q6_K"}, 3, {39, 256}, f16, true},
                             {{"Q5_0", "Q8_0"}, 1, {20, 96, true, silu}},
                             {{"IQ4_NL", "Q4_1", "AWQ"}, 10, {21, 160}, bf16}});
  return cases;
}

void add_real_cases(std::vector<quantized_case>& cases, const model_shape& model, int rows) {
  constexpr std::array formats = {"Q8_0", "Q4_K", "Q4_0", "Q6_K"};
  for (int turn = 0; const matrix_shape& matrix : layer_matrices(model)) {
    cases.push_back({{formats[turn++ % 4]}, rows, matrix, bf16});
  }
}

/// `expected(row)` gives a row as it is before it is stored as `type`.
template <class Expected>
void expect_rows(examination& exam, const table& actual, number_type type,
                 const Expected& expected) {
  table values{actual.rows, actual.columns};
  table bounds = values;
  for (int row = 0; row < actual.rows; ++row) {
    for (int column = 0; const auto& [value, error] : expected(row)) {
      values.row(row)[column] = static_cast<float>(value);
      bounds.row(row)[column++] = bound_when_stored(error, value, type);
    }
  }
  exam.expect_near(actual, values, bounds);
}

table product(rig& on, const weight_matrix& matrix, const quantized_case& shape, const table& in) {
  const tensor_view from = on.input(in, shape.type);
  const tensor_view out = on.output(in.rows, shape.matrix.outputs, shape.out_type());
  on.run(single_run(in.rows),
         [&](step_extent) { on->linear(out, from, matrix, shape.matrix.function); });
  return on.read_output(out);
}

/// Every other row loses nothing when it is rounded, and so has a far tighter bound.
void compare_product(examination& exam, rig& device, const quantized_case& shape) {
  exam.begin_case(shape.name());
  const dequantized_matrix plain(shape.source(), device.tensor_type(shape.type));
  table in = plain.lossless_inputs(shape.rows);
  const table rough = shape.rough_inputs();
  for (int row = 1; row < in.rows; row += 2) {
    std::ranges::copy(rough.row(row), in.row(row).begin());
  }
  const table actual = product(device, *device->load_matrix(shape.source()), shape, in);
  expect_rows(exam, actual, device.tensor_type(shape.out_type()), [&](int row) {
    const ranged_row own = exact_row(in.row(row));
    return plain.finish(plain.sums(row % 2 == 0 ? own : plain.with_block_rounding(own)),
                        shape.matrix.function);
  });
}

void expect_overflow_to_show(examination& exam, rig& device, const char* format) {
  const quantized_case shape{{format}, 4, {9, 72}};
  exam.begin_case(fmt::format("NaN, infinity and zeros in {}", shape.name()));
  const auto matrix = device->load_matrix(shape.source());
  table in = shape.rough_inputs();
  const table before = product(device, *matrix, shape, in);
  in.row(0)[37] = NAN;
  in.row(1)[70] = -INFINITY;
  std::ranges::fill(in.row(2), 0.0F);
  const table after = product(device, *matrix, shape, in);
  exam.expect(
      std::ranges::none_of(after.slice(0, 2).values, [](float x) { return std::isfinite(x); }),
      "an input that is not finite was lost");
  exam.expect_equal(after.slice(2, 1), {1, after.columns});
  exam.expect_equal(after.slice(3, 1), before.slice(3, 1));
}

/// All rows at once during the warm-up, and then some of them at a time.
void compare_batch_sizes(examination& exam, const quantized_case& shape) {
  exam.begin_case(shape.name());
  rig device(exam.device(), cacheless_limits(shape.rows, 4, shape.rows));
  const table inputs = shape.rough_inputs();
  const auto matrix = device->load_matrix(shape.source());
  const tensor_view in = device.input(inputs, shape.type);
  const tensor_view out = device.output(shape.rows, shape.matrix.outputs, shape.out_type());
  const forward_pass forward = [&](step_extent extent) {
    device->linear(out.slice(0, extent.rows), in.slice(0, extent.rows), *matrix,
                   shape.matrix.function);
  };
  device.run(single_run(shape.rows), forward);
  const table all = device.read_output(out);
  device->end_warm_up(forward);
  for (const int rows : {1, 2, 5, 17, 65, 300}) {
    if (rows < shape.rows) {
      exam.begin_case(fmt::format("the last {} of {}", rows, shape.name()));
      device->write(in.slice(0, rows), inputs.slice(shape.rows - rows, rows).values);
      device.run(single_run(rows), forward);
      exam.expect_equal(device.read(out.slice(0, rows)), all.slice(shape.rows - rows, rows));
    }
  }
}

void add_update(ranged_row& sums, const low_rank_update& update, std::span<const float> in,
                number_type type) {
  for (int rank = 0; rank < update.rank; ++rank) {
    double shrunk = 0;
    double term_sizes = 0;
    for (int input = 0; input < update.inputs; ++input) {
      const double term = double{update.shrink[rank * update.inputs + input]} * in[input];
      shrunk += term;
      term_sizes += std::abs(term);
    }
    const double summing = sum_error(update.inputs) + sum_error(update.rank);
    const double error = bound_when_stored(summing * term_sizes, shrunk, type);
    for (int row = 0; row < update.outputs; ++row) {
      const double weight = double{update.scale} * update.expand[row * update.rank + rank];
      sums[row].value += weight * shrunk;
      sums[row].error += std::abs(weight) * error;
    }
  }
}

/// The first row has no adapter.
void compare_adapted(examination& exam, const quantized_case& shape) {
  exam.begin_case(shape.name());
  constexpr int rank = 8;
  step_limits limits = cacheless_limits(shape.rows, 2, shape.rows);
  limits.adapters = {1, rank};
  limits.widest_adapted_matrix = shape.matrix.rows();
  rig device(exam.device(), limits);
  const auto matrix = device->load_matrix(shape.source());
  const auto weights = [&](int rows, int columns) {
    return rounded(random_table(rows, columns, rows, 0.25F), shape.type).values;
  };
  const matrix_update update{
      matrix.get(),
      {{0, adapted_matrix::up, 0, shape.matrix.rows(), shape.matrix.inputs, rank, 0.7F,
        weights(rank, shape.matrix.inputs), weights(shape.matrix.rows(), rank)}}};
  device->load_adapter(0, {&update, 1});

  const dequantized_matrix plain(shape.source(), device.tensor_type(shape.type));
  const table inputs = plain.lossless_inputs(shape.rows);
  const tensor_view in = device.input(inputs, shape.type);
  const tensor_view out = device.output(shape.rows, shape.matrix.outputs, shape.out_type());
  batch step = single_run(1);
  step.add_run(std::vector<token_id>(shape.rows - 1), 0, unused_blocks(shape.rows), {}, 0);
  device.run(step, [&](step_extent) {
    device->adapted_linear(out, in, *matrix, shape.matrix.function, {update.number()});
  });
  const table actual = device.read_output(out);
  expect_rows(exam, actual, out.type, [&](int row) {
    ranged_row sums = plain.sums(exact_row(inputs.row(row)));
    if (row > 0) {
      add_update(sums, update.parts[0], inputs.row(row), shape.type);
    }
    return plain.finish(sums, shape.matrix.function);
  });
  exam.expect_equal(actual.slice(0, 1), product(device, *matrix, shape, inputs.slice(0, 1)));
}

constexpr int expert_count = 3;
constexpr int expert_choices = 2;

/// Row r takes the experts r and r + 1.
table routes_in_turn(int rows) {
  table routes = random_table(rows, route_columns(expert_choices), 3);
  for (int row = 0; row < rows; ++row) {
    for (int choice = 0; choice < expert_choices; ++choice) {
      routes.row(row)[choice] = static_cast<float>((row + choice) % expert_count);
    }
  }
  return routes;
}

ranged_row expert_outputs(const dequantized_matrix& up, const dequantized_matrix& down,
                          std::span<const float> in, number_type inner_type) {
  ranged_row inner = up.finish(up.sums(exact_row(in)), silu);
  for (auto& [value, error] : inner) {
    error = bound_when_stored(error, value, inner_type);
  }
  return down.sums(down.with_block_rounding(inner));
}

/// `shape` is that of the experts' first matrices.
void compare_experts(examination& exam, const quantized_case& shape) {
  exam.begin_case(shape.name());
  step_limits limits = cacheless_limits(shape.rows, 1, shape.rows);
  limits.experts = expert_count;
  limits.expert_choices = expert_choices;
  rig device(exam.device(), limits);
  const number_type held = device.tensor_type(shape.type);
  quantized_case second = shape;
  second.matrix = {shape.matrix.inputs, shape.matrix.outputs};
  std::vector<matrix_source> ups;
  std::vector<matrix_source> downs;
  std::vector<std::array<dequantized_matrix, 2>> plain;
  plain.reserve(expert_count);
  for (int expert = 0; expert < expert_count; ++expert) {
    plain.push_back({{{ups.emplace_back(shape.source(2 * expert + 1)), held},
                      {downs.emplace_back(second.source(2 * expert + 2)), held}}});
  }
  const auto up = device->load_experts(ups);
  const auto down = device->load_experts(downs);
  const int pairs = shape.rows * expert_choices;
  const tensor_view inner = device.output(pairs, shape.matrix.outputs, shape.type);
  const tensor_view results = device.output(pairs, shape.matrix.inputs);
  const table inputs = plain[0][0].lossless_inputs(shape.rows);
  const table routes = routes_in_turn(shape.rows);
  const auto mix = [&](int rows) {
    const tensor_view in = device.input(inputs.slice(0, rows), shape.type);
    const tensor_view chosen = device.input(routes.slice(0, rows));
    const tensor_view out = device.output(rows, inputs.columns);
    device.run(single_run(rows), [&](step_extent) {
      device->mix_experts(out, in, chosen, {up.get(), down.get(), silu, 0, false, inner, results});
    });
    return device.read_output(out);
  };
  const table all = mix(shape.rows);
  expect_rows(exam, all, f32, [&](int row) {
    ranged_row sums(inputs.columns);
    for (int choice = 0; choice < expert_choices; ++choice) {
      const auto& own = plain[static_cast<int>(routes.row(row)[choice])];
      const double weight = routes.row(row)[expert_choices + choice];
      for (int i = 0;
           const auto& [value, error] : expert_outputs(own[0], own[1], inputs.row(row), held)) {
        sums[i].value += weight * value;
        sums[i++].error += std::abs(weight) * (error + sum_error(2) * std::abs(value));
      }
    }
    return sums;
  });
  exam.expect_equal(mix(1), all.slice(0, 1));
}

}  // namespace

void check_quantized_embed(examination& exam) {
  const std::vector<token_id> tokens = {36, 0, 17, 8};
  rig device(exam.device(), cacheless_limits(4, 1, 4));
  for (int turn = 0; const named_quantization& each : checked_quantizations) {
    const quantized_case shape{{each.name},         4,     {37, turn % 2 == 0 ? 288 : 275},
                               all_types[turn % 3], false, turn % 5 == 2};
    ++turn;
    exam.begin_case(shape.name());
    const dequantized_matrix plain(shape.source(), device.tensor_type(shape.type));
    const auto matrix = device->load_matrix(shape.source());
    const tensor_view out = device.output(shape.rows, shape.matrix.inputs);
    batch step;
    step.add_run(tokens, 0, unused_blocks(shape.rows));
    device.run(step, [&](step_extent) { device->embed(out, *matrix, {}); });
    expect_rows(exam, device.read_output(out), f32,
                [&](int row) { return plain.weights(tokens[row]); });
  }
}

void check_quantized_linear(examination& exam) {
  std::vector<quantized_case> cases = edge_cases();
  if (exam.is_full()) {
    add_real_cases(cases, exam.real_model(), 2);
  }
  const int most_rows = std::ranges::max(cases, {}, &quantized_case::rows).rows;
  rig device(exam.device(), cacheless_limits(most_rows, 1, most_rows));
  for (const quantized_case& shape : cases) {
    compare_product(exam, device, shape);
  }
  for (const char* format : {"Q8_0", "Q4_K", "fp8 by row"}) {
    expect_overflow_to_show(exam, device, format);
  }
}

void check_quantized_invariance(examination& exam) {
  std::vector<quantized_case> cases = {{{"Q4_0"}, 260, {20, 96}},
                                       {{"Q8_0"}, 18, {9, 1120, true, silu}, bf16, true},
                                       {{"Q4_K"}, 18, {17, 1280}},
                                       {{"Q6_K"}, 70, {9, 272}, bf16},
                                       {{"AWQ"}, 18, {9, 200, true, silu}, f16, false, true},
                                       {{"IQ4_XS"}, 6, {9, 131}, f32},
                                       {{"fp8 in blocks"}, 18, {9, 600}, bf16}};
  if (exam.is_full()) {
    add_real_cases(cases, exam.real_model(), 520);
  }
  for (const quantized_case& shape : cases) {
    compare_batch_sizes(exam, shape);
  }
}

void check_quantized_adapters(examination& exam) {
  for (const quantized_case& shape :
       {quantized_case{{"Q4_0"}, 3, {37, 96}, bf16},
        quantized_case{{"AWQ"}, 19, {21, 136, true, silu}, f16, true, true},
        quantized_case{{"Q8_0"}, 6, {9, 40}, f32},
        quantized_case{{"fp8 by row"}, 4, {9, 64, true, silu}}}) {
    compare_adapted(exam, shape);
  }
}

void check_quantized_experts(examination& exam) {
  for (const quantized_case& shape :
       {quantized_case{{"MXFP4"}, 5, {64, 96, true, silu}, bf16},
        quantized_case{{"Q4_K"}, 28, {24, 72, true, silu}},
        quantized_case{{"Q8_0", "Q5_0"}, 3, {33, 41, true, silu}, f32},
        quantized_case{{"fp8 in blocks"}, 4, {16, 136, false, silu}}}) {
    compare_experts(exam, shape);
  }
}

}  // namespace troupe::selftest
