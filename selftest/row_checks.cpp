#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "selftest/operation_checks.hpp"
#include "selftest/rig.hpp"
#include "selftest/rounding.hpp"

namespace troupe::selftest {
namespace {

/// The tokens' rows alone, and then with the positions' rows added.
table embeddings(rig& on, const matrix_source& source) {
  const int last = source.rows() - 1;
  batch step;
  step.add_run(std::vector<token_id>{last, 0, 17}, 30, unused_blocks(33));
  step.add_run(std::vector<token_id>{40}, 0, unused_blocks(1));
  const auto matrix = on->load_matrix(source);
  const tensor_view out = on.output(step.rows(), source.inputs());
  on.run(step, [&](step_extent) { on->embed(out, *matrix, {}); });
  table both = on.read_output(out);
  on.run(step, [&](step_extent) { on->embed(out, *matrix, {batch_column::positions, true}); });
  both.append(on.read_output(out));
  return both;
}

/// A rank's share of a table, with tokens on either side of both its ends.
void expect_share(examination& exam, rig& device) {
  exam.begin_case("a scaled share of a table");
  const embed_params params{.first_entry = 20, .scale = 12};
  const table entries = random_table(9, 5, 1);
  const auto matrix = device->load_matrix({.parts = {as_stored(entries, number_type::f32)}});
  batch step;
  step.add_run(std::vector<token_id>{19, 20, 28, 29}, 0, unused_blocks(4));
  table expected{step.rows(), entries.columns};
  for (int i = 0; i < entries.columns; ++i) {
    expected.row(1)[i] = entries.row(0)[i] * params.scale;
    expected.row(2)[i] = entries.row(8)[i] * params.scale;
  }
  const tensor_view out = device.output(step.rows(), entries.columns);
  device.run(step, [&](step_extent) { device->embed(out, *matrix, params); });
  exam.expect_equal(device.read_output(out), expected);
}

void expect_token_types(examination& exam, rig& device) {
  const table entries = random_table(3, 5, 2);
  const auto matrix = device->load_matrix({.parts = {as_stored(entries, number_type::f32)}});
  batch step = single_run(4);
  for (const std::vector<int>& types : {std::vector{1, 0, 2, 1}, {}}) {
    exam.begin_case(types.empty() ? "no token types" : "token types");
    step.token_types = types;
    table expected;
    for (int row = 0; row < step.rows(); ++row) {
      expected.append(entries.slice(types.empty() ? 0 : types[row], 1));
    }
    const tensor_view out = device.output(step.rows(), entries.columns);
    device.run(step,
               [&](step_extent) { device->embed(out, *matrix, {batch_column::token_types}); });
    exam.expect_equal(device.read_output(out), expected);
  }
}

constexpr int far_position = 200'000;

table rotations(rig& on, int frequency_count, rope_axes axes) {
  std::vector<float> frequencies(frequency_count);
  for (int i = 0; i < frequency_count; ++i) {
    frequencies[i] = static_cast<float>(std::pow(5e5, -1.0 * i / frequency_count));
  }
  batch step;
  for (const int position : {0, 4095, far_position - 2}) {
    step.add_run(std::vector<token_id>(2), position, unused_blocks(position + 2));
  }
  step.rotary_shifts = {{}, {-1, 4, 9}, {-4000, -3990, -3980}, {-70, -70, -70}};
  const float* uploaded = on->upload(frequencies);
  const tensor_view out = on.output(step.rows(), 2 * frequency_count);
  on.run(step, [&](step_extent) { on->rotations(out, {}, {uploaded, axes}); });
  return on.read_output(out);
}

struct norm_case {
  int size;
  norm_kind kind;
  number_type out_type;
  bool has_update;

  std::string name() const {
    return fmt::format("{} norm of {} numbers to {}", kind == norm_kind::rms ? "RMS" : "layer",
                       size, name_of(out_type));
  }
};

constexpr float norm_epsilon = 1e-5F;

/// In turn large, ordinary, and so small that epsilon counts. Their mean is not 0.
table norm_inputs(int rows, int size, std::uint64_t seed) {
  table numbers = random_table(rows, size, seed);
  for (int row = 0; row < rows; ++row) {
    for (float& value : numbers.row(row)) {
      value = (value + 0.25F) * std::array{300.0F, 1.0F, 1e-3F}[row % 3];
    }
  }
  return numbers;
}

struct norm_result {
  table out;
  table residual;
};

norm_result normalize(rig& on, const norm_case& shape, const table& residual, const table& update) {
  const norm_params norm{
      shape.kind, norm_epsilon, on->upload(random_table(1, shape.size, 1).values),
      shape.kind == norm_kind::layer ? on->upload(random_table(1, shape.size, 2).values) : nullptr};
  const tensor_view out = on.output(residual.rows, shape.size, shape.out_type);
  const tensor_view sum = on.input(residual);
  const tensor_view addend = shape.has_update ? on.input(update) : tensor_view{};
  on.run(single_run(out.rows), [&](step_extent) { on->normalize(out, sum, addend, norm); });
  return {on.read_output(out), on.read(sum)};
}

/// Two sums are behind each result, and neither weight nor bias exceeds 1.
table norm_bounds(const norm_result& expected, norm_kind kind, number_type out_type) {
  table bounds = expected.out;
  const int size = bounds.columns;
  for (int row = 0; row < bounds.rows; ++row) {
    const auto in = expected.residual.row(row);
    const double mean =
        kind == norm_kind::layer ? std::accumulate(in.begin(), in.end(), 0.0) / size : 0;
    double largest = 0;
    double variance = norm_epsilon;
    for (const double value : in) {
      largest = std::max(largest, std::abs(value));
      variance += (value - mean) * (value - mean) / size;
    }
    const double error = 2 * sum_error(size) * largest / std::sqrt(variance) + FLT_EPSILON;
    for (float& bound : bounds.row(row)) {
      bound = bound_when_stored(error, bound, out_type);
    }
  }
  return bounds;
}

/// Without a weight, a norm only adds and copies.
void expect_bare_sums(examination& exam, rig& device, int rows, int size) {
  const table residual = norm_inputs(rows, size, 3);
  const table update = norm_inputs(rows, size, 4);
  table sums = residual;
  std::ranges::transform(sums.values, update.values, sums.values.begin(), std::plus{});
  for (const number_type type : all_types) {
    exam.begin_case(fmt::format("no weight for {} numbers to {}", size, name_of(type)));
    const tensor_view sum = device.input(residual);
    const tensor_view addend = device.input(update);
    const tensor_view before = device.output(rows, size, type);
    const tensor_view after = device.output(rows, size, type);
    device.run(single_run(rows), [&](step_extent) {
      device->normalize(before, sum, {}, {});
      device->normalize(type == number_type::f32 ? sum : after, sum, addend, {});
    });
    exam.expect_equal(device.read_output(before), rounded(residual, before.type));
    exam.expect_equal(device.read(sum), sums);
    if (type != number_type::f32) {
      exam.expect_equal(device.read_output(after), rounded(sums, after.type));
    }
  }
}

}  // namespace

void check_embed(examination& exam) {
  std::vector<std::pair<int, int>> sizes = {{41, 1}, {70, 19}, {65, 64}, {47, 1030}};
  if (exam.is_full()) {
    sizes.emplace_back(8200, exam.real_model().hidden_size);
  }
  const step_limits limits = cacheless_limits(4, 2, 33, sizes.back().first + 70);
  rig device(exam.device(), limits);
  rig twin(exam.twin(), limits);
  for (const auto& [rows, columns] : sizes) {
    for (const number_type type : all_types) {
      exam.begin_case(fmt::format("{} x {} in {}", rows, columns, name_of(type)));
      const matrix_source source{.parts = {random_stored(rows, columns, type, 1, 1)}, .type = type};
      exam.expect_equal(embeddings(device, source), embeddings(twin, source));
    }
  }
  expect_share(exam, device);
  expect_token_types(exam, device);
}

void check_rotations(examination& exam) {
  const step_limits limits = cacheless_limits(6, 3, far_position);
  rig device(exam.device(), limits);
  rig twin(exam.twin(), limits);
  for (const int frequencies : {1, 8, 33, 64, max_head_size / 2}) {
    exam.begin_case(fmt::format("{} frequencies", frequencies));
    const rope_axes axes = frequencies == 64 ? rope_axes{16, 40} : rope_axes{};
    const table expected = rotations(twin, frequencies, axes);
    // Both round the angle alike. A good sine is then within 2 ulp, and the twin's within 1.
    exam.expect_near(rotations(device, frequencies, axes), expected,
                     filled_table(expected.rows, expected.columns, 3 * FLT_EPSILON / 2));
  }
}

void check_normalize(examination& exam) {
  constexpr int rows = 3;
  std::vector<int> sizes = {1, 7, 16, 17, 100, 257, 1024, 2052, 4099};
  if (exam.is_full()) {
    sizes.insert(sizes.end(), {576, 896, 4096, 8192, 16384});
  }
  const step_limits limits = cacheless_limits(rows, 1, rows);
  rig device(exam.device(), limits);
  rig twin(exam.twin(), limits);
  int turn = 0;
  for (const int size : sizes) {
    for (const norm_kind kind : {norm_kind::rms, norm_kind::layer}) {
      for (const bool has_update : {false, true}) {
        const norm_case shape{size, kind, all_types[turn++ % 3], has_update};
        exam.begin_case(shape.name());
        const table residual = norm_inputs(rows, size, 3);
        const table update = norm_inputs(rows, size, 4);
        const norm_result actual = normalize(device, shape, residual, update);
        const norm_result expected = normalize(twin, shape, residual, update);
        exam.expect_equal(actual.residual, expected.residual);
        exam.expect_near(actual.out, expected.out,
                         norm_bounds(expected, kind, device.tensor_type(shape.out_type)));
      }
    }
  }
  for (const int size : {7, 4099}) {
    expect_bare_sums(exam, device, rows, size);
  }
}

void check_normalize_invariance(examination& exam) {
  const int rows = exam.is_full() ? 600 : 20;
  const int large = exam.is_full() ? exam.real_model().hidden_size : 1100;
  rig device(exam.device(), cacheless_limits(rows, 1, rows));
  for (const norm_case& shape : {norm_case{large, norm_kind::rms, number_type::f32, true},
                                 norm_case{large, norm_kind::rms, number_type::bf16, false},
                                 norm_case{77, norm_kind::layer, number_type::f32, true}}) {
    const table residual = norm_inputs(rows, shape.size, 3);
    const table update = norm_inputs(rows, shape.size, 4);
    const table all = normalize(device, shape, residual, update).out;
    for (const int count : {1, 2, rows / 3}) {
      exam.begin_case(fmt::format("{}, {} rows of {}", shape.name(), count, rows));
      exam.expect_equal(
          normalize(device, shape, residual.slice(count, count), update.slice(count, count)).out,
          all.slice(count, count));
    }
  }
}

void check_select_outputs(examination& exam) {
  const sampling_params params;
  batch step;
  for (const int length : {1, 4, 2, 3}) {
    step.add_run(std::vector<token_id>(length), 0, unused_blocks(length));
    if (length != 2) {
      step.outputs.push_back({.row = step.rows() - 1,
                              .params = &params,
                              .slot = static_cast<int>(step.outputs.size()),
                              .generation = 1});
    }
  }
  rig device(exam.device(), cacheless_limits(step.rows(), 4, 4));
  for (const int columns : {1, 7, 64, 1030}) {
    for (const number_type type : all_types) {
      exam.begin_case(fmt::format("{} columns of {}", columns, name_of(type)));
      const table numbers = rounded(random_table(step.rows(), columns, 1), type);
      table expected;
      for (const sample_request& output : step.outputs) {
        expected.append(numbers.slice(output.row, 1));
      }
      const tensor_view in = device.input(numbers, type);
      const tensor_view out = device.output(expected.rows, columns, type);
      device.run(step, [&](step_extent) { device->select_outputs(out, in, 0); });
      exam.expect_equal(device.read_output(out), expected);
      const tensor_view later = device.output(expected.rows - 1, columns, type);
      device.run(step, [&](step_extent) { device->select_outputs(later, in, 1); });
      exam.expect_equal(device.read_output(later), expected.slice(1, later.rows));
    }
  }
}

void check_join_columns(examination& exam) {
  constexpr int rows = 3;
  rig device(exam.device(), cacheless_limits(rows, 1, rows));
  for (const auto& [columns, width] : {std::pair{1, 1}, {12, 4}, {45, 16}, {4200, 4100}}) {
    exam.begin_case(fmt::format("{} columns in parts of {}", columns, width));
    const table whole = random_table(rows, columns, 1);
    table parts;
    for (int first = 0; first < columns; first += width) {
      table part = filled_table(rows, width, NAN);
      const int count = std::min(width, columns - first);
      for (int row = 0; row < rows; ++row) {
        std::ranges::copy(whole.row(row).subspan(first, count), &part.values[row * count]);
      }
      parts.append(part);
    }
    const tensor_view in = device.input(parts);
    const tensor_view out = device.output(rows, columns);
    device.run(single_run(rows), [&](step_extent) { device->join_columns(out, in); });
    exam.expect_equal(device.read_output(out), whole);
  }
}

}  // namespace troupe::selftest
