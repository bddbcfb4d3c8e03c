#include <algorithm>
#include <cmath>

#include "base/quantized_source.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/panel_encoder.hpp"
#include "cpu/tuned_backend.hpp"
#include "selftest/dequantized_matrix.hpp"
#include "selftest/random_quantized.hpp"
#include "tests/cpu/emulated_byte_dot.hpp"
#include "tests/cpu/integer_products.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::selftest;
using test::product;

namespace {

backend_factory with_set(const std::string& name, bool f32_products = false) {
  return [=] { return make_cpu_backend({.instruction_set = name, .f32_products = f32_products}); };
}

bool sums_integers(const std::string& set) {
  return set != "plain" && set != "neon";
}

/// Each that this processor can run, with the same bits expected of all.
std::vector<backend_factory> integer_backends() {
  std::vector<backend_factory> all;
  for (const std::string& name : supported_instruction_sets()) {
#if defined(__x86_64__)
    if (name == "avx2") {
      all.emplace_back([] { return make_tuned_backend(avx2_kernels(), 1); });
      all.emplace_back([] { return make_tuned_backend(test::emulated_byte_dot_kernels(), 1); });
    }
    if (name == "avx512") {
      all.emplace_back([] { return make_tuned_backend(avx512_kernels(), 1); });
    }
#endif
    if (sums_integers(name)) {
      all.push_back(with_set(name));
    }
  }
  return all;
}

/// Row r has nothing but the code r, and scales of 1.
class uniform_rows final : public quantized_source {
public:
  explicit uniform_rows(const quantization& format) : format_(format) {}

  static constexpr int inputs = 64;

  quantization format() const override { return format_; }

  void read(std::int64_t first_row, int count, quantized_rows& into) const override {
    into.reshape(format_, count, inputs);
    for (int index = 0; index < count; ++index) {
      const auto row = into.row(index);
      std::ranges::fill(row.codes, static_cast<std::uint8_t>(first_row + index));
      std::ranges::fill(row.scales, 1.0F);
      std::ranges::fill(row.scale_steps, std::int8_t{1});
      std::ranges::fill(row.offsets, 0.0F);
      std::ranges::fill(row.offset_steps, std::int8_t{0});
    }
  }

private:
  quantization format_;
};

/// The most that a product misses by, as a share of what sums in f32 may.
double worst_miss(const backend_factory& open, const matrix_source& source, const table& in) {
  const dequantized_matrix plain(source, number_type::f32);
  const table actual = product(open, source, in);
  double worst = 0;
  for (int row = 0; row < in.rows; ++row) {
    for (int column = 0; const auto& [value, error] : plain.sums(exact_row(in.row(row)))) {
      const double miss = std::abs(actual.row(row)[column++] - value) / error;
      worst = std::isnan(miss) ? INFINITY : std::max(worst, miss);
    }
  }
  return worst;
}

}  // namespace

TEST_CASE("the largest levels times the largest inputs saturate no sum") {
  for (const auto& [name, format] : checked_quantizations) {
    CAPTURE(name);
    const int codes = format.levels == level_kind::fp8 ? 127 : 1 << format.bits;
    const matrix_source source{.parts = {{.type = number_type::f32,
                                          .shape = {codes, uniform_rows::inputs},
                                          .quantized = std::make_shared<uniform_rows>(format)}}};
    table in;
    table expected;
    for (const float input : {127.0F, -127.0F, 127.0F, -127.0F, 127.0F}) {
      in.append(filled_table(1, uniform_rows::inputs, input));
      table sums{1, codes};
      for (int code = 0; code < codes; ++code) {
        sums.values[code] = input * uniform_rows::inputs * format.level(code);
      }
      expected.append(sums);
    }
    for (const backend_factory& open : integer_backends()) {
      CHECK(product(open, source, in).values == expected.values);
      CHECK(product(open, source, in.slice(0, 2)).values == expected.slice(0, 2).values);
    }
  }
}

TEST_CASE("integer products have the same bits with VNNI as without, in any set and any tile") {
  const std::vector<backend_factory> all = integer_backends();
  const table in = random_table(11, 1070, 2);
  for (const auto& [name, format] : checked_quantizations) {
    if (all.empty() || format.levels == level_kind::fp8) {
      continue;
    }
    const matrix_source source{.parts = {random_quantized(format, 35, in.columns, 1)}};
    const table expected = product(all[0], source, in);
    for (const backend_factory& open : all) {
      for (const int rows : {1, 2, 3, 4, 5, 11}) {
        CAPTURE(name, rows);
        CHECK(product(open, source, in.slice(0, rows)).values == expected.slice(0, rows).values);
      }
    }
  }
}

TEST_CASE("integer products have the bits that other architectures are held to") {
  for (const backend_factory& open : integer_backends()) {
    CHECK(test::digest_of_products(open) == test::digest_of_integer_products);
  }
}

TEST_CASE("quantized products round their inputs, unless they are fp8 or told to keep f32") {
  for (const std::string& set : supported_instruction_sets()) {
    for (const auto& [name, format] : checked_quantizations) {
      CAPTURE(set, name);
      const matrix_source source{.parts = {random_quantized(format, 19, 300, 1, true)}};
      const table in = random_table(7, source.inputs(), 2);
      CHECK(worst_miss(with_set(set, true), source, in) <= 1);
      CHECK((worst_miss(with_set(set), source, in) <= 1) ==
            (!sums_integers(set) || format.levels == level_kind::fp8));
    }
  }
}

TEST_CASE("quantized products that keep f32 pass the checks") {
  for (const std::string& set : supported_instruction_sets()) {
    for (const std::string_view name : check_names()) {
      if (set != "plain" && name.starts_with("quantized_") && name != "quantized_embed") {
        const check_result result = run_check(name, with_set(set, true), coverage::quick);
        INFO(set << ", " << name << ": " << describe(result));
        CHECK(result.passed());
      }
    }
  }
}

TEST_CASE("panels take what the formats' files do") {
  const auto bytes_per_256 = [](const char* name) {
    return coded_panel_bytes(quantization_named(name).format, 256, 8) / 16;
  };
  CHECK(bytes_per_256("Q8_0") == 8 * 34);
  CHECK(bytes_per_256("Q5_0") == 8 * 22);
  CHECK(bytes_per_256("Q4_0") == 8 * 18);
  CHECK(bytes_per_256("Q6_K") == 210);
  // These two files pack their steps into 6 bits.
  CHECK(bytes_per_256("Q4_K") == 144 + 4);
  CHECK(bytes_per_256("Q3_K") == 110 + 4);
}

TEST_CASE("the arithmetic tells whether quantized products round their inputs") {
  const auto arithmetic = [](const backend_factory& open) {
    const auto device = open();
    device->load_matrix({.parts = {random_quantized(quantization{}, 1, 32, 1)}});
    return device->arithmetic();
  };
  for (const std::string& set : supported_instruction_sets()) {
    CAPTURE(set);
    CHECK((arithmetic(with_set(set)) == arithmetic(with_set(set, true))) != sums_integers(set));
  }
}
