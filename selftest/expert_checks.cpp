#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "selftest/operation_checks.hpp"
#include "selftest/random_matrix.hpp"
#include "selftest/rig.hpp"
#include "selftest/rounding.hpp"

namespace troupe::selftest {
namespace {

using enum number_type;

struct expert_case {
  int rows = 0;
  int hidden_size = 0;
  int inner_size = 0;
  int experts = 0;
  int choices = 0;
  number_type type = f32;
  bool has_shared = false;
  row_range here = {0, experts};
  bool gated = true;
  bool has_biases = false;

  std::string name() const {
    return fmt::format("{} rows choose {} of {} experts of {} x {} in {}, {} here{}{}", rows,
                       choices, experts, inner_size, hidden_size, name_of(type), here.count,
                       has_shared ? ", one shared" : "", has_biases ? ", biases" : "");
  }

  matrix_source matrix(const matrix_shape& shape, int seed) const {
    matrix_source source = random_matrix(shape, type, seed);
    if (has_biases) {
      source.bias = random_table(1, shape.rows(), seed).values;
    }
    return source;
  }
  matrix_source up(int expert) const {
    return matrix({inner_size, hidden_size, gated}, 2 * expert + 10);
  }
  matrix_source down(int expert) const {
    return matrix({hidden_size, inner_size}, 2 * expert + 11);
  }

  bool is_here(int expert) const { return expert >= here.first && expert < here.end(); }
  table inputs() const { return rounded(random_table(rows, hidden_size, 1), type); }
  table shared() const { return random_table(rows, hidden_size, 2); }

  step_limits limits(int slots = 1) const {
    step_limits most = cacheless_limits(rows, slots, rows);
    most.experts = experts;
    most.expert_choices = choices;
    return most;
  }

  /// Most rows choose the last expert, and none the second if there are enough. Row 1 is padding.
  table routes() const {
    table all = random_table(rows, route_columns(choices), 3);
    for (int row = 0; row < rows; ++row) {
      std::vector<float> merits = random_table(1, experts, row + 4).values;
      merits.back() += 1;
      merits[1] -= 2;
      for (float& expert : all.row(row).first(choices)) {
        const auto best = std::ranges::max_element(merits);
        *best = -INFINITY;
        expert = static_cast<float>(row == 1 ? no_expert : best - merits.begin());
      }
    }
    return all;
  }
};

/// A case's experts on a device.
class expert_layer {
public:
  expert_layer(rig& device, const expert_case& shape) {
    std::vector<matrix_source> ups;
    std::vector<matrix_source> downs;
    for (int expert = shape.here.first; expert < shape.here.end(); ++expert) {
      ups.push_back(shape.up(expert));
      downs.push_back(shape.down(expert));
    }
    up_ = device->load_experts(ups);
    down_ = device->load_experts(downs);
    const int pairs = shape.rows * std::min(shape.choices, shape.here.count);
    params_ = {up_.get(),
               down_.get(),
               activation::silu,
               shape.here.first,
               shape.has_shared,
               device.output(pairs, shape.inner_size, shape.type),
               device.output(pairs, shape.hidden_size)};
  }

  const expert_params& params() const { return params_; }

private:
  std::unique_ptr<weight_matrix> up_;
  std::unique_ptr<weight_matrix> down_;
  expert_params params_;
};

/// A value, and how far from it a device's may lie.
struct estimate {
  double value = 0;
  double error = 0;
};

std::vector<estimate> multiply_plainly(const matrix_source& matrix,
                                       const std::vector<estimate>& in) {
  const std::vector<float> weights = read_floats(matrix.parts[0]);
  std::vector<estimate> out(matrix.rows());
  const double summing = sum_error(static_cast<int>(in.size()));
  std::ranges::transform(matrix.bias, out.begin(),
                         [&](double bias) { return estimate{bias, summing * std::abs(bias)}; });
  auto weight = weights.begin();
  for (estimate& sum : out) {
    for (const auto& [value, error] : in) {
      sum.value += *weight * value;
      sum.error += std::abs(*weight++) * (error + summing * std::abs(value));
    }
  }
  return out;
}

/// Any backend may round the second product's inputs to the weights' type.
std::vector<estimate> activate_plainly(std::vector<estimate> sums, const expert_case& shape) {
  constexpr double steepest_slope = 1.1;
  for (int i = 0; i < shape.inner_size; ++i) {
    const estimate factor = shape.gated ? sums[shape.inner_size + i] : estimate{1, 0};
    const double gate = sums[i].value / (1 + std::exp(-sums[i].value));
    const double gate_error = steepest_slope * sums[i].error + 4 * FLT_EPSILON * std::abs(gate);
    const double error =
        gate_error * std::abs(factor.value) + (std::abs(gate) + gate_error) * factor.error;
    sums[i] = {gate * factor.value, bound_when_stored(error, gate * factor.value, shape.type)};
  }
  sums.resize(shape.inner_size);
  return sums;
}

struct mixture {
  table out;
  table bounds;
  std::vector<std::int64_t> expert_tokens;
};

mixture mix_plainly(const expert_case& shape) {
  const table in = shape.inputs();
  const table routes = shape.routes();
  const table shared = shape.shared();
  const double summing = sum_error(shape.choices + 1);
  mixture result{shared, shared, std::vector<std::int64_t>(shape.experts)};
  for (int row = 0; row < shape.rows; ++row) {
    std::vector<estimate> inputs;
    std::vector<estimate> sums;
    for (int i = 0; i < shape.hidden_size; ++i) {
      inputs.push_back({in.row(row)[i]});
      const double start =
          shape.has_shared ? double{routes.row(row).back()} * shared.row(row)[i] : 0;
      sums.push_back({start, summing * std::abs(start)});
    }
    for (int choice = 0; choice < shape.choices; ++choice) {
      const auto expert = static_cast<int>(routes.row(row)[choice]);
      if (!shape.is_here(expert)) {
        continue;
      }
      ++result.expert_tokens[expert];
      const auto inner = activate_plainly(multiply_plainly(shape.up(expert), inputs), shape);
      const auto outputs = multiply_plainly(shape.down(expert), inner);
      const double weight = routes.row(row)[shape.choices + choice];
      for (int i = 0; i < shape.hidden_size; ++i) {
        sums[i].value += weight * outputs[i].value;
        sums[i].error +=
            std::abs(weight) * (outputs[i].error + summing * std::abs(outputs[i].value));
      }
    }
    for (int i = 0; i < shape.hidden_size; ++i) {
      result.out.row(row)[i] = static_cast<float>(sums[i].value);
      result.bounds.row(row)[i] = bound_when_stored(sums[i].error, sums[i].value, f32);
    }
  }
  return result;
}

/// The last `rows` of the case's.
table mix(rig& device, const expert_layer& layer, const expert_case& shape, int rows) {
  const int first = shape.rows - rows;
  const tensor_view in = device.input(shape.inputs().slice(first, rows), shape.type);
  const tensor_view routes = device.input(shape.routes().slice(first, rows));
  const tensor_view out = device.output(rows, shape.hidden_size);
  if (shape.has_shared) {
    device->write(out, shape.shared().slice(first, rows).values);
  }
  device.run(single_run(rows),
             [&](step_extent) { device->mix_experts(out, in, routes, layer.params()); });
  // These throw if the room was overrun.
  device.read_output(layer.params().inner);
  device.read_output(layer.params().results);
  return device.read_output(out);
}

/// A replica's part of a round: single tokens, which all have outputs.
batch decoding(int rows, step_round round) {
  static const sampling_params params;
  batch step;
  for (int row = 0; row < rows; ++row) {
    step.add_run(std::vector<token_id>(1), 0, unused_blocks(1));
    step.outputs.push_back({.row = row, .params = &params, .slot = row, .generation = 1});
  }
  step.agreed_round = round;
  return step;
}

}  // namespace

void check_mix_experts(examination& exam) {
  std::vector<expert_case> cases = {
      {1, 1, 1, 2, 1},
      {6, 19, 13, 5, 2, f32, true},
      {12, 16, 130, 8, 4, f32, false, {5, 3}, false},
      {5, 131, 8, 6, 3, bf16, true, {3, 3}},
      {4, 16, 8, 4, 2, bf16, true, {1, 1}},
      {3, 264, 24, 8, 2, bf16},
      {19, 24, 21, 40, 3, f16, true},
      {40, 40, 16, 7, 2, f16, false, {0, 7}, false},
      {70, 72, 40, 4, 2, bf16, true, {2, 2}},
      {7, 19, 13, 5, 2, f32, false, {1, 4}, true, true},
      {20, 24, 24, 5, 2, bf16, false, {0, 5}, true, true},
      {3, 8, 8, max_experts, max_expert_choices, bf16, false, {900, 124}},
  };
  if (exam.is_full()) {
    cases.push_back({9, 2048, 768, 16, 4, bf16, true});
    cases.push_back({600, 136, 72, 4, 2, f16});
    cases.push_back({70, 16, 16, max_experts, max_expert_choices, bf16});
  }
  for (const expert_case& shape : cases) {
    exam.begin_case(shape.name());
    rig device(exam.device(), shape.limits());
    const expert_layer layer(device, shape);
    const mixture expected = mix_plainly(shape);
    exam.expect_near(mix(device, layer, shape, shape.rows), expected.out, expected.bounds);
    exam.expect(device->take_expert_tokens() == expected.expert_tokens,
                "the experts' rows are miscounted");
  }
}

void check_experts_invariance(examination& exam) {
  std::vector<expert_case> cases = {{270, 40, 24, 4, 2, bf16, true},
                                    {20, 264, 9, 6, 3, f16, false, {2, 4}},
                                    {12, 19, 13, 5, 2, f32, true}};
  if (exam.is_full()) {
    cases.push_back({1200, 2048, 768, 32, 4, bf16, true});
  }
  for (const expert_case& shape : cases) {
    exam.begin_case(shape.name());
    rig device(exam.device(), shape.limits());
    const expert_layer layer(device, shape);
    const table all = mix(device, layer, shape, shape.rows);
    for (const int rows : {1, 9, 33, 300}) {
      if (rows < shape.rows) {
        exam.begin_case(fmt::format("the last {} of {}", rows, shape.name()));
        exam.expect_equal(mix(device, layer, shape, rows), all.slice(shape.rows - rows, rows));
      }
    }
  }
}

void check_rounds(examination& exam) {
  const expert_case shape{8, 16, 8, 4, 2, bf16};
  rig device(exam.device(), shape.limits(shape.rows));
  const expert_layer layer(device, shape);
  const tensor_view scores = device.input(random_table(shape.rows, shape.experts, 1));
  const tensor_view in = device.input(shape.inputs(), shape.type);
  const tensor_view routes = device.output(shape.rows, route_columns(shape.choices));
  const tensor_view out = device.output(shape.rows, shape.hidden_size);
  const forward_pass forward = [&](step_extent extent) {
    if (!extent.has_layers()) {
      return;
    }
    const auto rows = [&](tensor_view room) { return room.slice(0, extent.round_rows); };
    device->route(rows(routes), rows(scores), 0,
                  {.experts = shape.experts, .choices = shape.choices});
    device->mix_experts(rows(out), rows(in), rows(routes), layer.params());
  };
  device.run(single_run(shape.rows), forward);
  const table all = device.read_output(out);
  device->take_expert_tokens();
  device->end_warm_up(forward);

  constexpr float untouched = 77;
  for (const step_round round : {step_round{5, true}, step_round{3, false}}) {
    int taken = 0;  // With the backend's padding, which must not depend on the replica's own rows.
    for (const int rows : {round.rows, 1, 0}) {
      exam.begin_case(fmt::format("{} rows in a round of {}", rows, round.rows));
      table expected = filled_table(shape.rows, shape.hidden_size, untouched);
      device->write(out, expected.values);
      device->submit(decoding(rows, round), forward);
      device.run(decoding(rows, round), forward);
      device->collect();
      const table actual = device.read_output(out);
      const auto left = static_cast<int>(std::ranges::count(actual.values, untouched));
      taken = taken > 0 ? taken : std::max(round.rows, shape.rows - left / shape.hidden_size);
      std::fill_n(expected.values.begin(), taken * shape.hidden_size, 0.0F);
      std::ranges::copy(all.slice(0, rows).values, expected.values.begin());
      exam.expect_equal(actual, expected);
      const auto tokens = device->take_expert_tokens();
      exam.expect(std::reduce(tokens.begin(), tokens.end()) == 2 * rows * shape.choices,
                  "the experts' rows of two open steps are miscounted");
    }
  }
}

}  // namespace troupe::selftest
