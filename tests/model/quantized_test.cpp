#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "base/quantized_source.hpp"
#include "model/quantized/column_strips.hpp"
#include "model/quantized/scale_search.hpp"
#include "model/quantized/weight_formats.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::test;

namespace {

struct watched_bytes final : byte_source {
  template <class Value>
  explicit watched_bytes(const std::vector<Value>& values) {
    std::ranges::copy(std::as_bytes(std::span(values)), std::back_inserter(bytes));
  }

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    REQUIRE(offset + into.size() <= bytes.size());
    std::ranges::copy(std::span(bytes).subspan(offset, into.size()), into.begin());
    ++reads;
    read_bytes += into.size();
  }

  std::vector<std::byte> bytes;
  mutable int reads = 0;
  mutable std::size_t read_bytes = 0;
};

std::vector<float> bell_noise(std::size_t count, float deviation) {
  std::mt19937 random(1);
  std::vector<float> weights(count);
  std::ranges::generate(weights, [&] { return std::normal_distribution(0.0F, deviation)(random); });
  return weights;
}

/// With the nearest level for each weight, found by trying all.
double least_error(const quantization& format, std::span<const float> weights, float scale) {
  double sum = 0;
  for (const float weight : weights) {
    double least = std::numeric_limits<double>::infinity();
    for (int code = 0; code < 1 << format.bits; ++code) {
      const bool is_used =
          format.levels == level_kind::fp8 ? (code & 0x7f) != 0x7f : format.bits < 8 || code != 0;
      const double miss = double{scale} * format.level(code) - weight;
      least = is_used ? std::min(least, miss * miss) : least;
    }
    sum += least;
  }
  return sum;
}

std::vector<float> all_weights(const matrix_source& matrix) {
  std::vector<float> weights(std::size_t{1} * matrix.rows() * matrix.inputs());
  matrix_reader(matrix).read_rows(0, matrix.rows(),
                                  std::as_writable_bytes(std::span(weights)).data(),
                                  matrix.inputs() * sizeof(float));
  return weights;
}

matrix_source matrix_of(const std::vector<float>& weights, std::int64_t rows) {
  return {.parts = {{.shape = {rows, std::ssize(weights) / rows},
                     .source = std::make_shared<watched_bytes>(weights)}}};
}

}  // namespace

TEST_CASE("a searched scale errs less than the plain one, and every code is the nearest") {
  const auto [name, top, share] = GENERATE(table<const char*, float, double>(
      {{"int8", 127, 0.9}, {"int4", -127, 0.9}, {"fp8", 448, 0.75}}));
  CAPTURE(name);
  const quantization format = find_load_quantization(name)->format;
  const std::vector<float> all = bell_noise(200 * searched_group - 5, 0.1F);
  double searched = 0;
  double plain = 0;
  for (std::size_t first = 0; first < all.size(); first += searched_group) {
    const auto weights =
        std::span(all).subspan(first, std::min<std::size_t>(searched_group, all.size() - first));
    std::vector<std::uint8_t> codes(weights.size());
    const float scale = quantize_group(format.levels, weights, codes);
    REQUIRE(from_f16(to_f16(scale)) == scale);
    double error = 0;
    for (std::size_t index = 0; index < codes.size(); ++index) {
      error += std::pow(double{scale} * format.level(codes[index]) - weights[index], 2);
    }
    REQUIRE(error <= 1.0001 * least_error(format, weights, scale));
    searched += error;
    const float peak =
        std::ranges::max(weights, {}, [](float weight) { return std::fabs(weight); });
    plain += least_error(format, weights, peak / top);
  }
  CHECK(searched < share * plain);
}

TEST_CASE("zeros stay zeros, and the largest weights that are allowed stay finite") {
  const quantization format = find_load_quantization(GENERATE("int8", "int4", "fp8"))->format;
  for (const float weight : {0.0F, 1e-30F, -1e6F, 1e6F}) {
    matrix_source matrix = matrix_of(std::vector(40, weight), 1);
    quantize_on_load(matrix, format, "it");
    for (const float held : all_weights(matrix)) {
      REQUIRE(std::fabs(held - weight) <= 1e-3 * std::fabs(weight) + 1e-29);
    }
  }
  for (const float weight : {NAN, -INFINITY, 2e6F}) {
    matrix_source matrix = matrix_of({1, 2, weight}, 1);
    quantize_on_load(matrix, format, "the probe");
    CHECK_THAT(error_of([&] { all_weights(matrix); }), mentions("the probe has a weight of"));
  }
}

TEST_CASE("a part of a transposed matrix is quantized as the same part of the matrix") {
  constexpr int outputs = 300;
  constexpr int inputs = 40;
  const std::vector<float> weights = bell_noise(outputs * inputs, 1);
  std::vector<float> turned(weights.size());
  for (int index = 0; index < outputs * inputs; ++index) {
    turned[index % inputs * outputs + index / inputs] = weights[index];
  }
  matrix_source upright = matrix_of(weights, outputs);
  upright.parts[0] = upright.parts[0].cut_rows(7, 280).cut_columns(3, 35);
  matrix_source transposed = matrix_of(turned, inputs);
  transposed.parts[0] = transposed.parts[0].cut_columns(7, 280).cut_rows(3, 35);
  transposed.transposed = true;
  for (matrix_source* matrix : {&upright, &transposed}) {
    quantize_on_load(*matrix, find_load_quantization("int4")->format, "it");
  }
  CHECK(all_weights(transposed) == all_weights(upright));
}

TEST_CASE("columns take a read for each row of a strip, which is then let go") {
  const int bits = GENERATE(3, 4, 16, 32);
  constexpr int rows = 19;
  constexpr int columns = 3008;
  const std::size_t row_bytes = columns * bits / 8;
  std::vector<std::uint8_t> bytes(rows * row_bytes);
  std::ranges::generate(bytes, std::minstd_rand(bits));
  const auto source = std::make_shared<watched_bytes>(bytes);
  const column_strips strips({source, 0, row_bytes, rows, columns, bits});

  std::vector<std::uint32_t> fields(rows);
  int wrong_fields = 0;
  for (int column = 0; column < columns; ++column) {
    strips.read(column, fields);
    for (int row = 0; row < rows; ++row) {
      std::uint32_t wanted = 0;
      for (int bit = 0, place = column * bits; bit < bits; ++bit, ++place) {
        wanted |= (bytes[row * row_bytes + place / 8] >> place % 8 & 1U) << bit;
      }
      wrong_fields += fields[row] != wanted ? 1 : 0;
    }
  }
  CHECK(wrong_fields == 0);
  CHECK(source->read_bytes == bytes.size());
  CHECK(source->reads <= rows * divide_up(columns * bits, 4096));
  const int reads = source->reads;
  strips.read(0, fields);
  CHECK(source->reads == reads + rows);
}

TEST_CASE("quantizing spares routers, and gives the matrix of the logits 8 bits") {
  const matrix_source plain = matrix_of(bell_noise(64, 1), 2);
  weight_sources weights;
  weights.token_embedding = plain;
  weights.layers = {
      {.qkv = plain, .router = plain, .experts_up = {plain}, .experts_down = {plain}}};
  weights.to_quantize = find_load_quantization("int4");
  CHECK(quantize_share(weights).token_embedding.quantized()->bits == 8);

  weights.output = plain;
  const weight_sources untied = quantize_share(weights);
  CHECK(untied.token_embedding.quantized()->bits == 4);
  CHECK(untied.output.quantized()->bits == 8);
  CHECK(untied.layers[0].experts_down[0].quantized()->bits == 4);
  CHECK(!untied.layers[0].router.quantized());
  CHECK(name_of_weights(untied) == "float32, 4-bit and 8-bit");
}

TEST_CASE("the digest of a model's quantization covers every matrix of every rank") {
  const matrix_source plain = matrix_of(bell_noise(64, 1), 2);
  weight_sources first;
  first.layers = {{.qkv = plain, .experts_up = {plain}, .experts_down = {plain}}};
  const auto digest_with = [&](const char* method) {
    weight_sources second = first;
    quantize_on_load(second.layers[0].experts_down[0], find_load_quantization(method)->format, "");
    return quantization_digest(std::array<const weight_sources*, 2>{&first, &second});
  };
  CHECK(digest_with("int8") == digest_with("int8"));
  CHECK(digest_with("int8") != digest_with("fp8"));
  CHECK(quantization_digest(std::array<const weight_sources*, 1>{&first}).empty());
}
