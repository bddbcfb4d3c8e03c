#include "model/quantized/load_quantization.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/assert.hpp"
#include "base/error.hpp"
#include "base/quantized_source.hpp"
#include "model/quantized/column_strips.hpp"
#include "model/quantized/scale_search.hpp"

namespace troupe {
namespace {

constexpr quantization int8_format{.group = searched_group};
constexpr quantization int4_format{
    .bits = 4, .levels = level_kind::nonlinear, .group = searched_group};
constexpr quantization fp8_format{.levels = level_kind::fp8, .group = searched_group};

constexpr auto methods = std::to_array<load_quantization>({
    {"int8", int8_format, int8_format},
    {"int4", int4_format, int8_format},
    {"fp8", fp8_format, int8_format},
});

/// Above this, a scale could pass the range of f16.
constexpr float largest_weight = 1e6;

/// Whatever the type of the numbers, each takes `Bits`, and lies in its lowest bits.
template <class Bits>
void widen(number_type type, const std::byte* numbers, std::span<float> into) {
  for (std::size_t index = 0; index < into.size(); ++index) {
    Bits bits = 0;
    std::memcpy(&bits, numbers + index * sizeof bits, sizeof bits);
    const std::uint32_t wide = bits;
    into[index] = type == number_type::f16
                      ? from_f16(bits)
                      : std::bit_cast<float>(type == number_type::bf16 ? wide << 16 : wide);
  }
}

class quantizing_source final : public quantized_source {
public:
  quantizing_source(stored_tensor plain, bool transposed, const quantization& format,
                    std::string subject)
      : plain_(std::move(plain)),
        inputs_(static_cast<int>(plain_.shape[transposed ? 0 : 1])),
        format_(format),
        subject_(std::move(subject)) {
    if (transposed) {
      const std::size_t size_bytes = size_of(plain_.type);
      columns_.emplace(field_grid{plain_.source, plain_.offset_bytes,
                                  (plain_.shape[1] + plain_.skipped_columns) * size_bytes, inputs_,
                                  plain_.shape[1], static_cast<int>(8 * size_bytes)});
    }
  }

  quantization format() const override { return format_; }

  void read(std::int64_t first_row, int count, quantized_rows& into) const override {
    constexpr int rows_at_once = 16;
    into.reshape(format_, count, inputs_);
    std::vector<float> weights;
    for (int done = 0; done < count; done += rows_at_once) {
      const int rows = std::min(rows_at_once, count - done);
      weights.resize(std::size_t{1} * rows * inputs_);
      read_weights(first_row + done, rows, weights);
      check_range(weights);
      for (int row = 0; row < rows; ++row) {
        quantize_row(std::span(weights).subspan(row * inputs_, inputs_), into.row(done + row));
      }
    }
  }

private:
  void read_weights(std::int64_t first_row, int count, std::span<float> into) const {
    std::vector<std::uint32_t> stored(into.size());
    std::byte* bytes = std::as_writable_bytes(std::span(stored)).data();
    for (int row = 0; columns_ && row < count; ++row) {
      columns_->read(first_row + row, std::span(stored).subspan(row * inputs_, inputs_));
    }
    if (!columns_) {
      plain_.read_rows(first_row, count, bytes);
    }
    if (columns_ || plain_.type == number_type::f32) {
      widen<std::uint32_t>(plain_.type, bytes, into);
    } else {
      widen<std::uint16_t>(plain_.type, bytes, into);
    }
  }

  void check_range(std::span<const float> weights) const {
    const auto wrong = std::ranges::find_if(weights, [](float weight) {
      return magnitude_bits(weight) > magnitude_bits(largest_weight);
    });
    if (wrong != weights.end()) {
      throw error(
          fmt::format("{} has a weight of {}, and --quantization takes only those within "
                      "±{}; the checkpoint may be damaged",
                      subject_, *wrong, largest_weight));
    }
  }

  void quantize_row(std::span<const float> weights, const quantized_rows::row_to_write& row) const {
    for (int first = 0; first < inputs_; first += searched_group) {
      const int count = std::min(searched_group, inputs_ - first);
      row.scales[first / searched_group] = quantize_group(
          format_.levels, weights.subspan(first, count), row.codes.subspan(first, count));
    }
  }

  stored_tensor plain_;
  std::optional<column_strips> columns_;  ///< If it is stored with a row per input.
  int inputs_;
  quantization format_;
  std::string subject_;
};

}  // namespace

std::optional<load_quantization> find_load_quantization(std::string_view name) {
  const auto found = std::ranges::find(methods, name, &load_quantization::name);
  return found == methods.end() ? std::nullopt : std::optional(*found);
}

void quantize_on_load(matrix_source& matrix, const quantization& format,
                      const std::string& subject) {
  for (stored_tensor& part : matrix.parts) {
    TROUPE_ASSERT(part.quantized == nullptr);
    stored_tensor quantized{
        .shape = part.shape,
        .quantized = std::make_shared<quantizing_source>(part, matrix.transposed, format, subject)};
    if (matrix.transposed) {
      std::ranges::reverse(quantized.shape);
    }
    part = std::move(quantized);
  }
  matrix.transposed = false;
}

}  // namespace troupe
