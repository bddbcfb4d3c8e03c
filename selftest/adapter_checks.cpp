#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "selftest/operation_checks.hpp"
#include "selftest/random_matrix.hpp"
#include "selftest/rig.hpp"
#include "selftest/rounding.hpp"

namespace troupe::selftest {
namespace {

constexpr int adapter_count = 4;
constexpr adapter_slot idle_adapter = 3;  ///< It updates another matrix.
constexpr int layer = 1;
constexpr int most_runs = 20;
constexpr adapter_params all_rows{matrix_number(layer, adapted_matrix::up)};

/// All later rows, like a prompt, have adapter 0.
constexpr auto first_adapters = std::to_array<adapter_slot>(
    {0, no_adapter, no_adapter, 1, 2, 2, 2, 0, idle_adapter, 1, no_adapter, 2, 1});

adapter_slot adapter_of(int row) {
  return row < std::ssize(first_adapters) ? first_adapters[row] : 0;
}

struct adapted_case {
  int rows = 0;
  matrix_shape matrix;  ///< Its function is none or SiLU.
  number_type type = number_type::f32;
  std::vector<int> projections;  ///< Their rows.
  int rank = 35;                 ///< The greatest.

  number_type out_type() const { return matrix.gated ? type : number_type::f32; }
  table inputs() const { return rounded(random_table(rows, matrix.inputs, 2), type); }

  matrix_source source() const {
    matrix_source result = random_matrix(matrix, type);
    if (projections.size() > 1) {
      result.bias = random_table(1, matrix.rows(), 3).values;
    }
    return result;
  }

  /// Exact in the matrix's type, and about as large as the matrix's own products.
  low_rank_update update(int first_output, int outputs, int own_rank, float scale) const {
    const auto weights = [&](int count, int terms, int seed) {
      const auto size = static_cast<float>(2 / std::sqrt(terms));
      return rounded(random_table(count, terms, first_output + own_rank + seed, size), type).values;
    };
    return {layer,
            adapted_matrix::up,
            first_output,
            outputs,
            matrix.inputs,
            own_rank,
            scale,
            weights(own_rank, matrix.inputs, 1000),
            weights(outputs, own_rank, 2000)};
  }

  /// Of each projection, of the last alone, and of all as one.
  std::vector<low_rank_update> updates(adapter_slot adapter) const {
    if (adapter == 1) {
      return {update(matrix.rows() - projections.back(), projections.back(), 8, -0.7F)};
    }
    if (adapter != 0) {
      std::vector whole = {update(0, matrix.rows(), 1, 2)};
      whole[0].matrix = adapter == idle_adapter ? adapted_matrix::qkv : adapted_matrix::up;
      return whole;
    }
    std::vector<low_rank_update> each;
    for (int first = 0; const int outputs : projections) {
      const auto index = static_cast<int>(each.size());
      each.push_back(update(first, outputs, rank - 9 * index, 0.3F + static_cast<float>(index)));
      first += outputs;
    }
    return each;
  }

  step_limits limits() const {
    step_limits result = cacheless_limits(std::max(rows, 2 * most_runs), most_runs, rows);
    result.kv.layers = layer + 1;
    result.adapters = {adapter_count, rank};
    result.widest_adapted_matrix = matrix.rows();
    return result;
  }

  std::string name() const {
    return fmt::format("{} rows of {} inputs and {} outputs, rank {}, {}{}", rows, matrix.inputs,
                       matrix.outputs, rank, name_of(type), matrix.gated ? ", gated" : "");
  }
};

/// A device with a case's matrix, adapters and tensors.
struct adapted_rig {
  adapted_rig(examination& exam, const adapted_case& examined)
      : shape(examined),
        device(exam.device(), shape.limits()),
        matrix(device->load_matrix(shape.source())),
        in(device.input(shape.inputs(), shape.type)),
        out(device.output(shape.rows, shape.matrix.outputs, shape.out_type())) {
    for (adapter_slot slot = 0; slot < adapter_count; ++slot) {
      load(slot, slot);
    }
  }

  void load(adapter_slot slot, adapter_slot adapter) {
    const matrix_update update{matrix.get(), shape.updates(adapter)};
    device->load_adapter(slot, {&update, 1});
  }

  void multiply(int rows, const adapter_params& params) {
    device->adapted_linear(out.slice(0, rows), in.slice(0, rows), *matrix, shape.matrix.function,
                           params);
  }

  table run_all_rows() {
    batch step;
    for (int row = 0; row < shape.rows; row = step.rows()) {
      const int count = row < std::ssize(first_adapters) ? 1 : shape.rows - row;
      step.add_run(std::vector<token_id>(count), 0, unused_blocks(count), {}, adapter_of(row));
    }
    device.run(step, [&](step_extent extent) { multiply(extent.rows, all_rows); });
    return device.read_output(out);
  }

  const adapted_case& shape;
  rig device;
  std::unique_ptr<weight_matrix> matrix;
  tensor_view in;
  tensor_view out;
};

struct bounded_sum {
  double value = 0;
  double error = 0;
};

bounded_sum dot(const float* weights, std::span<const float> in) {
  bounded_sum sum;
  for (std::size_t i = 0; i < in.size(); ++i) {
    sum.value += double{weights[i]} * in[i];
    sum.error += std::abs(double{weights[i]} * in[i]);
  }
  sum.error *= sum_error(static_cast<int>(in.size()));
  return sum;
}

void add_update(std::vector<bounded_sum>& sums, const low_rank_update& update,
                std::span<const float> in, number_type type) {
  for (std::size_t rank = 0; std::cmp_less(rank, update.rank); ++rank) {
    const bounded_sum shrunk = dot(&update.shrink[rank * in.size()], in);
    const double error = bound_when_stored(shrunk.error, shrunk.value, type) +
                         sum_error(max_matrix_parts * update.rank) * std::abs(shrunk.value);
    for (std::size_t row = 0; std::cmp_less(row, update.outputs); ++row) {
      const double weight = double{update.scale} * update.expand[row * update.rank + rank];
      sums[update.first_output + row].value += weight * shrunk.value;
      sums[update.first_output + row].error += std::abs(weight) * error;
    }
  }
}

bounded_sum finish(const matrix_shape& matrix, const std::vector<bounded_sum>& sums, int output) {
  bounded_sum result = sums[output];
  if (matrix.function == activation::silu) {
    constexpr double steepest_slope = 1.1;
    result = {result.value / (1 + std::exp(-result.value)),
              steepest_slope * result.error + 4 * FLT_EPSILON * std::abs(result.value)};
  }
  if (matrix.gated) {
    const auto [value, error] = sums[matrix.outputs + output];
    result = {result.value * value,
              result.error * std::abs(value) + (std::abs(result.value) + result.error) * error};
  }
  return result;
}

/// In doubles, since the twin shares with the tuned backend how it stacks updates and groups rows.
void compare_updates(examination& exam, const adapted_case& shape) {
  exam.begin_case(shape.name());
  adapted_rig on(exam, shape);
  matrix_source source = shape.source();
  source.type = number_type::f32;
  source.bias.resize(source.rows());
  table weights{source.rows(), source.inputs()};
  matrix_reader(source).read_rows(0, weights.rows,
                                  reinterpret_cast<std::byte*>(weights.values.data()),
                                  sizeof(float) * weights.columns);
  const std::array updates = {shape.updates(0), shape.updates(1), shape.updates(2)};
  const table in = shape.inputs();
  table expected{shape.rows, shape.matrix.outputs};
  table bounds = expected;
  for (int row = 0; row < in.rows; ++row) {
    std::vector<bounded_sum> sums;
    for (const float bias : source.bias) {
      const bounded_sum bare = dot(weights.row(static_cast<int>(sums.size())).data(), in.row(row));
      sums.push_back({bare.value + bias, bare.error + sum_error(1) * std::abs(bias)});
    }
    if (const adapter_slot own = adapter_of(row); own != no_adapter && own != idle_adapter) {
      for (const low_rank_update& update : updates[own]) {
        add_update(sums, update, in.row(row), shape.type);
      }
    }
    for (int output = 0; output < expected.columns; ++output) {
      const auto [value, error] = finish(shape.matrix, sums, output);
      expected.row(row)[output] = static_cast<float>(value);
      bounds.row(row)[output] = bound_when_stored(error, value, on.out.type);
    }
  }
  exam.expect_near(on.run_all_rows(), expected, bounds);
}

/// The slots that the adapters move to once any graphs are recorded.
adapter_slot moved(adapter_slot adapter) {
  return adapter == no_adapter ? no_adapter : (adapter + 1) % adapter_count;
}

/// The first `rows`, each as the last token and the output of a run of its own.
batch runs_of(int rows, int run_tokens) {
  static const sampling_params greedy{.temperature = 0};
  batch step;
  for (int row = 0; row < rows; ++row) {
    step.add_run(std::vector<token_id>(run_tokens), 0, unused_blocks(run_tokens), {},
                 moved(adapter_of(row)));
    step.outputs.push_back({.row = step.rows() - 1, .params = &greedy, .slot = row});
  }
  return step;
}

void compare_batches(examination& exam, const adapted_case& shape) {
  exam.begin_case(fmt::format("rows without an update, of {}", shape.name()));
  adapted_rig on(exam, shape);
  on.device.run(single_run(shape.rows), [&](step_extent) {
    on.device->linear(on.out, on.in, *on.matrix, shape.matrix.function);
  });
  const table bare = on.device.read_output(on.out);
  const table all = on.run_all_rows();
  for (int row = 0; row < shape.rows; ++row) {
    if (adapter_of(row) == no_adapter || adapter_of(row) == idle_adapter) {
      exam.expect_equal(all.slice(row, 1), bare.slice(row, 1));
    }
  }

  const forward_pass forward = [&](step_extent extent) {
    if (extent.has_layers()) {
      on.multiply(extent.rows, all_rows);
    }
  };
  on.device->end_warm_up(forward);
  on.device->submit(single_run(1), forward);
  for (adapter_slot adapter = 0; adapter < adapter_count; ++adapter) {
    on.device->unload_adapter(moved(adapter));
    on.load(moved(adapter), adapter);
  }
  on.device->collect();
  const auto expect = [&](const char* what, const batch& step, const forward_pass& pass,
                          const table& rows) {
    exam.begin_case(fmt::format("{} {}, of {}", rows.rows, what, shape.name()));
    const tensor_view out = on.out.slice(0, rows.rows);
    on.device->write(out, filled_table(out.rows, out.columns, NAN).values);
    on.device.run(step, pass);
    exam.expect_equal(on.device.read(out), rows);
  };
  for (const int rows : {1, 5, 19}) {
    expect("decoded rows", runs_of(rows, 1), forward, all.slice(0, rows));
  }
  const forward_pass of_outputs = [&](step_extent) { on.multiply(7, {all_rows.matrix, 0, true}); };
  expect("outputs", runs_of(7, 2), of_outputs, all.slice(0, 7));

  // The rows from 4 on, as a second micro-batch, and then padding.
  on.device->write(on.in.slice(0, 8), shape.inputs().slice(4, 8).values);
  batch step = runs_of(9, 1);
  step.outputs.clear();
  table padded = all.slice(4, 5);
  padded.append(bare.slice(9, 3));
  expect("later rows", step, [&](step_extent) { on.multiply(8, {all_rows.matrix, 4}); }, padded);
}

void add_real_cases(std::vector<adapted_case>& cases, const model_shape& model, int rows) {
  for (const matrix_shape& matrix : layer_matrices(model)) {
    cases.push_back(
        {rows, matrix, number_type::bf16, std::vector(matrix.gated ? 2 : 1, matrix.outputs), 64});
  }
}

}  // namespace

void check_adapted_linear(examination& exam) {
  constexpr activation silu = activation::silu;
  std::vector<adapted_case> cases = {{35, {19, 1048}, number_type::bf16, {19}},
                                     {260, {70, 16}, number_type::f16, {70}, 16},
                                     {14, {9, 23, true, silu}, number_type::f16, {9, 9}},
                                     {14, {12, 8}, number_type::f16, {4, 4, 4}, 512}};
  for (const number_type type : all_types) {
    cases.push_back({14, {85, 40}, type, {39, 29, 17}});
    cases.push_back({18, {21, 72, true, silu}, type, {21, 21}});
  }
  if (exam.is_full()) {
    add_real_cases(cases, exam.real_model(), 5);
  }
  for (const adapted_case& shape : cases) {
    compare_updates(exam, shape);
  }
}

void check_adapted_invariance(examination& exam) {
  std::vector<adapted_case> cases = {
      {70, {8, 2104}, number_type::bf16, {8}, 17},
      {260, {12, 24, true, activation::silu}, number_type::f16, {12, 12}, 12},
      {20, {20, 31}, number_type::f32, {9, 6, 5}, 20}};
  if (exam.is_full()) {
    add_real_cases(cases, exam.real_model(), 520);
    cases.push_back({2100, {40, 64}, number_type::bf16, {40}});
  }
  for (const adapted_case& shape : cases) {
    compare_batches(exam, shape);
  }
}

}  // namespace troupe::selftest
