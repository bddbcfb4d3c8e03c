#include "selftest/random_quantized.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/assert.hpp"
#include "base/quantized_source.hpp"
#include "selftest/table.hpp"

namespace troupe::selftest {
namespace {

class seeded_quantized_source final : public quantized_source {
public:
  seeded_quantized_source(const quantization& format, int inputs, std::uint64_t seed, bool shuffled)
      : format_(format), inputs_(inputs), seed_(seed), order_(shuffled ? inputs : 0) {
    const std::vector<int> keys = random_integers(inputs, 1 << 20, 1);
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](int input) { return keys[input]; });
  }

  quantization format() const override { return format_; }
  std::span<const int> input_order() const override { return order_; }

  void read(std::int64_t first_row, int count, quantized_rows& into) const override {
    into.reshape(format_, count, inputs_);
    for (int row = 0; row < count; ++row) {
      generator random((seed_ << 32) + (first_row + row) * 0x9e3779b97f4a7c15);
      fill_codes(into.row(row).codes, random);
      fill_factors(into.row(row), random);
    }
  }

private:
  /// Modulo 2^64, so only its high bits are of use.
  using generator = std::linear_congruential_engine<std::uint64_t, 0xd1342543de82ef95, 1, 0>;

  static constexpr int largest_step = 128;

  void fill_codes(std::span<std::uint8_t> codes, generator& random) const {
    for (std::uint8_t& code : codes) {
      code = static_cast<std::uint8_t>(random() >> (64 - format_.bits));
      if (format_.levels == level_kind::fp8 && (code & 0x7f) == 0x7f) {
        --code;
      }
    }
  }

  void fill_factors(const quantized_rows::row_to_write& row, generator& random) const {
    const auto fill_numbers = [&](std::span<float> numbers, float size) {
      for (float& number : numbers) {
        const float share = static_cast<float>(random() >> 40) * 0x1p-24F - 0.5F;
        std::array<std::byte, sizeof(float)> held{};
        store_number(format_.scale_type, held.data(), 0,
                     size * (share + std::copysign(0.5F, share)));
        number = load_number(format_.scale_type, held.data(), 0);
      }
    };
    const auto fill_steps = [&](std::span<std::int8_t> steps, int bits) {
      for (std::int8_t& step : steps) {
        step = static_cast<std::int8_t>(static_cast<std::int64_t>(random()) >> (64 - bits));
      }
    };
    const float size =
        3 / std::sqrt(static_cast<float>(inputs_)) / (format_.has_spans ? largest_step : 1);
    fill_numbers(row.scales, size / largest_level(format_));
    fill_numbers(row.offsets, size / 2);
    fill_steps(row.scale_steps, 8);
    fill_steps(row.offset_steps, format_.has_spans ? 8 : format_.bits);
  }

  quantization format_;
  int inputs_;
  std::uint64_t seed_;
  std::vector<int> order_;
};

}  // namespace

named_quantization quantization_named(std::string_view name) {
  const auto* found = std::ranges::find(checked_quantizations, name, &named_quantization::name);
  TROUPE_ASSERT(found != checked_quantizations.end());
  return *found;
}

stored_tensor random_quantized(const quantization& format, int rows, int inputs, std::uint64_t seed,
                               bool shuffled) {
  return {.type = number_type::f32,
          .shape = {rows, inputs},
          .quantized = std::make_shared<seeded_quantized_source>(format, inputs, seed, shuffled)};
}

float largest_level(const quantization& format) {
  if (format.levels == level_kind::fp8) {
    return largest_code(number_type::fp8);
  }
  const auto last = static_cast<std::uint8_t>((1 << format.bits) - 1);
  return std::max(std::abs(format.level(0)), std::abs(format.level(last)));
}

}  // namespace troupe::selftest
