#include <fmt/core.h>

#include <algorithm>

#include "selftest/operation_checks.hpp"
#include "selftest/random_matrix.hpp"
#include "selftest/random_quantized.hpp"
#include "selftest/rig.hpp"

namespace troupe::selftest {
namespace {

using enum number_type;

struct head_product_case {
  int rows = 0;
  int heads = 0;
  matrix_shape matrix;
  number_type type = f32;
  number_type out_type = f32;
  const char* format = nullptr;  ///< One of `checked_quantizations`, if any.
};

/// By `linear`, head after head.
table one_by_one(rig& device, const head_product_case& shape,
                 const std::vector<matrix_source>& sources, const table& in) {
  const int inputs = shape.matrix.inputs;
  const int outputs = shape.matrix.outputs;
  table joined{shape.rows, shape.heads * outputs};
  for (int head = 0; head < shape.heads; ++head) {
    table own{shape.rows, inputs};
    for (int row = 0; row < shape.rows; ++row) {
      std::ranges::copy(in.row(row).subspan(head * inputs, inputs), own.row(row).begin());
    }
    const auto matrix = device->load_matrix(sources[head]);
    const tensor_view from = device.input(own, shape.type);
    const tensor_view out = device.output(shape.rows, outputs, shape.out_type);
    device.run(single_run(shape.rows),
               [&](step_extent) { device->linear(out, from, *matrix, activation::none); });
    const table result = device.read_output(out);
    for (int row = 0; row < shape.rows; ++row) {
      std::ranges::copy(result.row(row), joined.row(row).begin() + head * outputs);
    }
  }
  return joined;
}

}  // namespace

void check_linear_by_head(examination& exam) {
  std::vector<head_product_case> cases = {
      {1, 1, {5, 7}},
      {9, 3, {33, 20}},
      {1, 5, {48, 24}, f16},
      {9, 2, {20, 32}, bf16, bf16},
      {65, 3, {17, 40}, f16, f16},
      {257, 2, {9, 16}, bf16},
      {2, 3, {19, 520}, f16, f16, "Q4_K"},
      {257, 2, {9, 32}, bf16, f32, "fp8 in blocks"},
      {3, 2, {5, 33}, f32, f32, "Q8_0"},
  };
  if (exam.is_full()) {
    // DeepSeek-V3's two products, on one of eight ranks.
    cases.push_back({300, 16, {576, 192}, bf16});
    cases.push_back({3, 16, {128, 512}, bf16, bf16});
  }
  for (const head_product_case& shape : cases) {
    exam.begin_case(fmt::format("{} rows of {} heads with {} inputs and {} outputs, {} to {}",
                                shape.rows, shape.heads, shape.matrix.inputs, shape.matrix.outputs,
                                name_of(shape.type), name_of(shape.out_type)));
    step_limits limits = cacheless_limits(shape.rows, 1, shape.rows);
    limits.query_heads = shape.heads;
    rig device(exam.device(), limits);
    std::vector<matrix_source> sources(shape.heads);
    for (int head = 0; head < shape.heads; ++head) {
      sources[head] = random_matrix(shape.matrix, shape.type, head + 2);
      if (shape.format != nullptr) {
        sources[head].parts = {random_quantized(quantization_named(shape.format).format,
                                                shape.matrix.outputs, shape.matrix.inputs, head)};
      }
    }
    const table in = random_table(shape.rows, shape.heads * shape.matrix.inputs, 1);
    const auto heads = device->load_experts(sources);
    const tensor_view from = device.input(in, shape.type);
    const tensor_view out =
        device.output(shape.rows, shape.heads * shape.matrix.outputs, shape.out_type);
    device.run(single_run(shape.rows),
               [&](step_extent) { device->linear_by_head(out, from, *heads); });
    exam.expect_equal(device.read_output(out), one_by_one(device, shape, sources, in));
  }
}

}  // namespace troupe::selftest
