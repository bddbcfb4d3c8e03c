// Functions of single numbers, on exact arguments, so that no error of a sum hides theirs.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "selftest/operation_checks.hpp"
#include "selftest/rig.hpp"
#include "selftest/rounding.hpp"

namespace troupe::selftest {
namespace {

/// By row: where a careless formula cancels, where the functions bend, where they are clamped, and
/// where an exponential overflows.
table arguments(int columns, std::uint64_t seed) {
  table all;
  for (const float size : {1e-3F, 1.0F, 4.0F, 15.0F, 300.0F}) {
    all.append(random_table(1, columns, seed++, size));
  }
  return all;
}

struct function_case {
  const char* name;
  activation function;
  bool gated;
};

/// A matrix that only copies its inputs.
table activated(rig& on, const function_case& shape, const table& in, number_type type) {
  table identity{in.columns, in.columns};
  for (int i = 0; i < in.columns; ++i) {
    identity.row(i)[i] = 1;
  }
  const matrix_source source{
      .parts = {as_stored(identity, type)}, .gated = shape.gated, .type = type};
  const auto matrix = on->load_matrix(source);
  const tensor_view from = on.input(in, type);
  const tensor_view out = on.output(in.rows, source.outputs());
  on.run(single_run(in.rows), [&](step_extent) { on->linear(out, from, *matrix, shape.function); });
  return on.read_output(out);
}

/// No function exceeds its argument, and each is within 4 ulp of that.
table activation_bounds(const function_case& shape, const table& in, table expected) {
  for (int row = 0; row < in.rows; ++row) {
    for (int i = 0; i < expected.columns; ++i) {
      const double factor = shape.gated ? std::abs(in.row(row)[expected.columns + i]) + 1 : 1;
      float& place = expected.row(row)[i];
      place = bound_when_stored(4 * FLT_EPSILON * std::abs(in.row(row)[i]) * factor, place,
                                number_type::f32);
    }
  }
  return expected;
}

table capped(rig& on, const table& in, float limit) {
  const tensor_view rows = on.output(in.rows, in.columns);
  on->write(rows, in.values);
  on.run(single_run(in.rows), [&](step_extent) { on->soft_cap(rows, limit); });
  return on.read_output(rows);
}

}  // namespace

void check_activations(examination& exam) {
  const table numbers = arguments(72, 1);
  const step_limits limits = cacheless_limits(numbers.rows, 1, numbers.rows);
  rig device(exam.device(), limits);
  rig twin(exam.twin(), limits);
  for (const function_case& shape : {function_case{"exact GELU", activation::gelu, false},
                                     {"gated exact GELU", activation::gelu, true},
                                     {"tanh", activation::tanh, false},
                                     {"clamped SwiGLU", activation::clamped_swiglu, true}}) {
    for (const number_type type : {number_type::f32, number_type::bf16}) {
      exam.begin_case(fmt::format("{} in {}", shape.name, name_of(type)));
      const table in = rounded(numbers, type);
      const table expected = activated(twin, shape, in, type);
      exam.expect_near(activated(device, shape, in, type), expected,
                       activation_bounds(shape, in, expected));
    }
  }
}

void check_soft_cap(examination& exam) {
  const int rows = arguments(1, 1).rows;
  rig device(exam.device(), cacheless_limits(rows, 1, rows));
  rig twin(exam.twin(), cacheless_limits(rows, 1, rows));
  const int widest = exam.is_full() ? 262'208 : 1700;
  for (const auto& [columns, limit] : {std::pair{1, 50.0F}, {17, 0.7F}, {widest, 30.0F}}) {
    exam.begin_case(fmt::format("{} columns under {}", columns, limit));
    const table in = arguments(columns, 1);
    const table expected = capped(twin, in, limit);
    table bounds = expected;
    for (float& bound : bounds.values) {
      bound = 4 * FLT_EPSILON * std::abs(bound);
    }
    const table all = capped(device, in, limit);
    exam.expect_near(all, expected, bounds);
    exam.expect_equal(capped(device, in.slice(3, 1), limit), all.slice(3, 1));
  }
}

}  // namespace troupe::selftest
