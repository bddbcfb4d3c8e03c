// What the selftest's checks of quantized matrices leave out, since it concerns this backend alone.

#include <algorithm>
#include <cmath>

#include "base/quantized_source.hpp"
#include "gpu/cuda_backend.hpp"
#include "selftest/random_quantized.hpp"
#include "selftest/rig.hpp"
#include "selftest/rounding.hpp"
#include "tests/emulator/emulator.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::selftest;

namespace {

rig open_gpu(const step_limits& limits) {
  emulator::reset();
  return {[] { return gpu::open_cuda_backend(0); }, limits};
}

rig open_gpu(int rows) {
  return open_gpu(cacheless_limits(rows, 1, rows));
}

matrix_source matrix_of(const char* format, int outputs, int inputs, number_type type,
                        std::uint64_t seed = 1, bool shuffled = false) {
  return {.parts = {random_quantized(quantization_named(format).format, outputs, inputs, seed,
                                     shuffled)},
          .type = type};
}

table product(rig& device, const weight_matrix& matrix, const matrix_source& source,
              const table& in, activation function = activation::none,
              number_type out_type = number_type::f32) {
  const tensor_view from = device.input(in, source.type);
  const tensor_view out = device.output(in.rows, source.outputs(), out_type);
  device.run(single_run(in.rows),
             [&](step_extent) { device->linear(out, from, matrix, function); });
  return device.read_output(out);
}

/// Multiplies the factors of its rows by `sizes` in turn.
class resized_source final : public quantized_source {
public:
  resized_source(std::shared_ptr<const quantized_source> plain, std::vector<float> sizes)
      : plain_(std::move(plain)), sizes_(std::move(sizes)) {}

  quantization format() const override { return plain_->format(); }

  void read(std::int64_t first_row, int count, quantized_rows& into) const override {
    plain_->read(first_row, count, into);
    for (int row = 0; row < count; ++row) {
      const float size = sizes_[(first_row + row) % sizes_.size()];
      for (const std::span<float> numbers : {into.row(row).scales, into.row(row).offsets}) {
        for (float& number : numbers) {
          number = rounded({1, 1, {number * size}}, format().scale_type).values[0];
        }
      }
    }
  }

private:
  std::shared_ptr<const quantized_source> plain_;
  std::vector<float> sizes_;
};

/// The product with the identity shows each weight as the tensor cores get it. Gives the largest
/// error, as a share of what rounding the scale, the offset and the result can cause.
double largest_weight_error(const matrix_source& source) {
  const int inputs = source.inputs();
  table identity{inputs, inputs};
  for (int i = 0; i < inputs; ++i) {
    identity.row(i)[i] = 1;
  }
  rig device = open_gpu(inputs);
  const table seen = product(device, *device->load_matrix(source), source, identity);

  quantized_rows rows;
  source.parts[0].quantized->read(0, source.rows(), rows);
  const quantization& format = rows.format();
  std::vector<float> weights(inputs);
  double largest = 0;
  for (int row = 0; row < rows.rows(); ++row) {
    rows.dequantize(row, weights);
    for (int i = 0; i < inputs; ++i) {
      const double terms = std::abs(rows.scale(row, i / format.group)) * largest_level(format) +
                           std::abs(rows.offset(row, i / format.group));
      const double size = format.offsets == offset_kind::none ? std::abs(weights[i]) : terms;
      const double error = std::abs(double{seen.row(i)[row]} - weights[i]);
      if (error != 0) {
        const double share = error / (2.01 * unit_roundoff(source.type) * size);
        largest = std::isnan(share) ? HUGE_VAL : std::max(largest, share);
      }
    }
  }
  return largest;
}

}  // namespace

TEST_CASE("every weight of every format reaches the tensor cores, to within its type's rounding") {
  const named_quantization each = GENERATE(from_range(checked_quantizations));
  const auto type = GENERATE(number_type::f16, number_type::bf16);
  INFO(each.name << " as " << name_of(type));
  CHECK(largest_weight_error(matrix_of(each.name, 19, 296, type)) <= 1);
}

TEST_CASE("scales may lie far beyond the range of f16, and differ so from row to row") {
  const char* format = GENERATE("Q8_0", "Q4_K", "MXFP4", "fp8 by row", "int8 in 16s");
  INFO(format);
  matrix_source source = matrix_of(format, 18, 72, number_type::f16);
  auto& stored = source.parts[0].quantized;
  const bool is_f16 = stored->format().scale_type == number_type::f16;
  stored = std::make_shared<resized_source>(
      stored,
      std::vector{is_f16 ? 0x1p-11F : 0x1p-70F, 1.0F, is_f16 ? 0x1p23F : 0x1p70F, 0.0F, 9.0F});
  CHECK(largest_weight_error(source) <= 1);
}

TEST_CASE("a sum has the same bits in one block as when it is cut among several") {
  // The emulated GPU cuts the sums of up to 16 tiles. The rows also exceed the room for their
  // order.
  constexpr int rows = 1030;
  const matrix_source source = matrix_of("Q5_K", 9, 1160, number_type::f16, 1, true);
  rig device = open_gpu(rows);
  const auto matrix = device->load_matrix(source);
  const table in = random_table(rows, source.inputs(), 2);
  const table all = product(device, *matrix, source, in);
  for (const int count : {7, 30, 40}) {
    const table few = product(device, *matrix, source, in.slice(rows - count, count));
    CHECK(few.values == all.slice(rows - count, count).values);
  }
  CHECK(emulator::read_counters().blas_products == 0);
}

TEST_CASE("a row of a wide matrix has the bits that it has in a narrow one") {
  const table in = random_table(2, 520, 2);
  rig device = open_gpu(in.rows);
  const auto first_outputs = [&](int outputs) {
    const matrix_source source = matrix_of("Q4_0", outputs, in.columns, number_type::bf16);
    return product(device, *device->load_matrix(source), source, in).first_columns(300).values;
  };
  CHECK(first_outputs(17 * 128) == first_outputs(300));
}

TEST_CASE("quantized experts with biases give the bits of their matrices, in tiles of any height") {
  const int rows = GENERATE(3, 21, 300);
  // Then the experts of a stack differ in their order of inputs.
  const bool shuffles = rows == 21;
  constexpr int experts = 2;
  constexpr auto type = number_type::bf16;
  constexpr auto function = activation::clamped_swiglu;
  std::vector<matrix_source> ups;
  std::vector<matrix_source> downs;
  for (int expert = 0; expert < experts; ++expert) {
    ups.push_back(matrix_of("MXFP4", 2 * 72, 520, type, expert, shuffles && expert == 1));
    ups.back().gated = true;
    ups.back().bias = random_table(1, 2 * 72, expert, 9).values;
    downs.push_back(matrix_of("Q3_K", 20, 72, type, expert, shuffles && expert == 0));
    downs.back().bias = random_table(1, 20, expert).values;
  }
  step_limits limits = cacheless_limits(rows, 1, rows);
  limits.experts = experts;
  limits.expert_choices = 1;
  rig device = open_gpu(limits);
  const table inputs = random_table(rows, 520, 2);
  const int first_rows = rows * 3 / 5;
  table routes = filled_table(rows, route_columns(1), 1);
  for (int row = 0; row < first_rows; ++row) {
    routes.row(row)[0] = 0;
  }

  const auto up = device->load_experts(ups);
  const auto down = device->load_experts(downs);
  const expert_params params{up.get(),
                             down.get(),
                             function,
                             0,
                             false,
                             device.output(rows, 72, type),
                             device.output(rows, 20)};
  const tensor_view in = device.input(inputs, type);
  const tensor_view chosen = device.input(routes);
  const tensor_view out = device.output(rows, 20);
  device.run(single_run(rows), [&](step_extent) { device->mix_experts(out, in, chosen, params); });

  const auto alone = [&](int expert, const table& own) {
    const table inner =
        product(device, *device->load_matrix(ups[expert]), ups[expert], own, function, type);
    return product(device, *device->load_matrix(downs[expert]), downs[expert], inner);
  };
  table expected = alone(0, inputs.slice(0, first_rows));
  expected.append(alone(1, inputs.slice(first_rows, rows - first_rows)));
  CHECK(device.read_output(out).values == expected.values);
}

TEST_CASE("a quantized matrix takes its packed size and four bytes a row") {
  rig device = open_gpu(1);
  const auto bytes_for = [&](const matrix_source& source) {
    const std::size_t before = device->memory().free_bytes;
    const auto matrix = device->load_matrix(source);
    return before - device->memory().free_bytes;
  };
  // The first also brings the scratch memory of four multiprocessors.
  CHECK(bytes_for(matrix_of("Q4_0", 1, 32, number_type::f16)) >= 4 * (256 << 10));
  for (const named_quantization& each : checked_quantizations) {
    INFO(each.name);
    const matrix_source source = matrix_of(each.name, 256, 768, number_type::f16);
    CHECK(bytes_for(source) == source.size_bytes() + 4 * 256);
  }
}

TEST_CASE("the largest format loads up to the limit of inputs, and beyond it is refused") {
  rig device = open_gpu(1);
  const auto load = [&](int inputs) {
    return device->load_matrix(matrix_of("int8 in 16s", 1, inputs, number_type::f16));
  };
  CHECK_NOTHROW(load(81'920));
  CHECK_THAT(test::error_of([&] { load(81'921); }), test::mentions("takes at most 81920"));
}
