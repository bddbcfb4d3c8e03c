#include "base/quantization.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <random>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/quantized_rows.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using enum level_kind;

constexpr number_type f32 = number_type::f32;
constexpr number_type f16 = number_type::f16;
constexpr number_type bf16 = number_type::bf16;
constexpr offset_kind zero_points = offset_kind::zero_points;
constexpr offset_kind free_offsets = offset_kind::free;

/// More than two spans, and the last group of every format is short.
constexpr int inputs = 2 * span_inputs + 40;

/// What `quantization` says of its fields.
bool is_allowed(const quantization& format) {
  const bool is_table = format.levels == nonlinear || format.levels == fp4;
  const bool is_float = format.levels == fp8;
  return format.bits >= 2 && format.bits <= 8 && format.bits != 7 &&
         (!is_table || format.bits == 4) && (format.levels != from_zero || format.bits < 8) &&
         (!is_float || (format.bits == 8 && format.offsets == offset_kind::none)) &&
         (format.group == 16 || format.group % 32 == 0) &&
         (!format.has_spans || (format.group <= 32 && format.offsets != zero_points));
}

template <class Value>
Value one_of(std::initializer_list<Value> values, std::mt19937& random) {
  return values.begin()[random() % values.size()];
}

quantization random_format(std::mt19937& random) {
  for (;;) {
    const quantization format{one_of({2, 3, 4, 5, 6, 8}, random),
                              one_of({from_zero, centred, nonlinear, fp4, fp8}, random),
                              one_of({16, 32, 64, 96, 128, 1024}, random),
                              one_of({false, true}, random),
                              one_of({f32, f16, bf16}, random),
                              one_of({offset_kind::none, zero_points, free_offsets}, random)};
    if (is_allowed(format)) {
      return format;
    }
  }
}

float held_as(number_type type, float value) {
  std::array<std::byte, sizeof(float)> held{};
  store_number(type, held.data(), 0, value);
  return load_number(type, held.data(), 0);
}

quantized_rows random_row(const quantization& format, std::mt19937& random) {
  quantized_rows rows;
  rows.reshape(format, 1, inputs);
  const quantized_rows::row_to_write row = rows.row(0);
  for (std::uint8_t& code : row.codes) {
    code = static_cast<std::uint8_t>(random() % (1U << format.bits));
    code -= format.levels == fp8 && (code & 0x7f) == 0x7f ? 1 : 0;
  }
  for (const std::span<float> numbers : {row.scales, row.offsets}) {
    for (float& number : numbers) {
      number = held_as(format.scale_type, static_cast<float>(random()) * 0x1p-31F - 1);
    }
  }
  for (const std::span<std::int8_t> steps : {row.scale_steps, row.offset_steps}) {
    std::ranges::generate(steps, [&] { return static_cast<std::int8_t>(random()); });
  }
  return rows;
}

std::vector<float> weights_of(const quantized_rows& rows, int row = 0) {
  std::vector<float> weights(rows.inputs());
  rows.dequantize(row, weights);
  return weights;
}

/// The weights of a copy that has, as on a backend, no more bits than its format.
std::vector<float> weights_as(const quantization& format, const quantized_rows& from, int first = 0,
                              int count = inputs) {
  quantized_rows rows;
  rows.reshape(format, 2, count);
  rows.copy(1, from, first);
  const quantized_rows::row_to_write row = rows.row(1);
  for (std::uint8_t& code : row.codes) {
    code &= (1U << format.bits) - 1;
  }
  for (const std::span<float> numbers : {row.scales, row.offsets}) {
    for (float& number : numbers) {
      number = held_as(format.scale_type, number);
    }
  }
  return weights_of(rows, 1);
}

TEST_CASE("the tables have the levels of GGUF's IQ4, and twice those of E2M1") {
  constexpr std::array iq4 = {-127, -104, -83, -65, -49, -35, -22, -10,
                              1,    13,   25,  38,  53,  69,  89,  113};
  constexpr std::array e2m1 = {0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};
  for (std::uint8_t code = 0; code < 16; ++code) {
    CHECK(quantization{4, nonlinear}.integer_level(code) == iq4[code]);
    CHECK(quantization{4, fp4}.level(code) == (code < 8 ? 2.0F : -2.0F) * e2m1[code % 8]);
  }
}

TEST_CASE("a weight is its group's scale times its level, less its group's offset") {
  quantized_rows rows;
  rows.reshape({3, centred, 16, false, f16, zero_points}, 1, 17);
  quantized_rows::row_to_write row = rows.row(0);
  row.codes[16] = 7;
  row.scales[1] = 0.5F;
  row.offset_steps[1] = -2;
  CHECK(weights_of(rows)[16] == 0.5F * (3 + 2));

  rows.reshape({4, from_zero, 32, true, f16, free_offsets}, 1, 289);
  row = rows.row(0);
  row.codes[288] = 7;
  row.scales[1] = 0.5F;
  row.scale_steps[9] = 3;
  row.offsets[1] = 0.25F;
  row.offset_steps[9] = 5;
  CHECK(weights_of(rows)[288] == 0.5F * 3 * 7 - 0.25F * 5);
}

TEST_CASE("the common format of three holds the weights of each without loss") {
  int merged = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const std::array formats = {random_format(random), random_format(random),
                                random_format(random)};
    REQUIRE(common_quantization(formats[0], formats[0]) == formats[0]);
    const auto of_two = common_quantization(formats[0], formats[1]);
    REQUIRE(of_two == common_quantization(formats[1], formats[0]));
    const auto common = of_two ? common_quantization(*of_two, formats[2]) : std::nullopt;
    const auto floats = std::ranges::count(formats, fp8, &quantization::levels);
    REQUIRE(common.has_value() == (floats == 0 || floats == 3));
    if (!common) {
      continue;
    }
    ++merged;
    REQUIRE(is_allowed(*common));
    for (const quantization& format : formats) {
      const quantized_rows row = random_row(format, random);
      REQUIRE(weights_as(*common, row) == weights_of(row));
    }
  }
  CHECK(merged > 200);
}

TEST_CASE("the common format of two that have spans keeps them, and loses nothing") {
  const quantization q4_k{4, from_zero, 32, true, f16, free_offsets};
  const quantization q6_k{6, centred, 16, true, f16};
  const quantization common = common_quantization(q4_k, q6_k).value();
  CHECK(common == quantization{6, centred, 16, true, f16, free_offsets});
  std::mt19937 random(1);
  for (const quantization& format : {q4_k, q6_k}) {
    const quantized_rows row = random_row(format, random);
    CHECK(weights_as(common, row) == weights_of(row));
  }
}

TEST_CASE("a row that is cut at a multiple of 16 inputs, or within a group, keeps its weights") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const quantization format = random_format(random);
    const quantized_rows row = random_row(format, random);
    const int unit = one_of({1, least_group, span_inputs}, random);
    const int first = static_cast<int>(random() % inputs) / unit * unit;
    const int most =
        std::min(inputs - first, unit == 1 ? format.group - first % format.group : inputs);
    const int count = 1 + static_cast<int>(random() % most);
    const quantization cut = cut_quantization(format, first, count);
    REQUIRE(is_allowed(cut));
    const std::vector<float> all = weights_of(row);
    REQUIRE(weights_as(cut, row, first, count) ==
            std::vector(all.begin() + first, all.begin() + first + count));
  }
}

TEST_CASE("a cut where no group can begin is refused with its place") {
  CHECK_THAT(test::error_of([] { cut_quantization(quantization{}, 24, 9); }),
             test::mentions("would begin at 24"));
}

TEST_CASE("formats that differ have different full names") {
  std::mt19937 random(1);
  std::vector<quantization> formats;
  std::set<std::string> names;
  for (int draw = 0; draw < 400; ++draw) {
    const quantization format = random_format(random);
    names.insert(full_name_of(format));
    if (std::ranges::count(formats, format) == 0) {
      formats.push_back(format);
    }
  }
  CHECK(names.size() == formats.size());
}

}  // namespace
}  // namespace troupe
