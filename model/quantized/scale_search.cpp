#include "model/quantized/scale_search.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/assert.hpp"

namespace troupe {
namespace {

// Every processor has vectors of this size, and the order of the sums is spelled out.
using floats = float __attribute__((vector_size(16)));
using integers = std::int32_t __attribute__((vector_size(16)));
constexpr int lanes = 4;
using weight_group = std::array<floats, searched_group / lanes>;

float sum_of(floats values) {
  return (values[0] + values[1]) + (values[2] + values[3]);
}

floats at_least(floats values, float bound) {
  return values > bound ? values : bound;
}

floats at_most(floats values, float bound) {
  return values < bound ? values : bound;
}

// A kind of levels says where the search tries to put a group's largest weight (`peaks`), and
// which level and which code are nearest to a weight that was divided by its scale.

struct int8_levels {
  static constexpr std::array<float, 4> peaks = {127, 126, 125, 124};
  static constexpr float reach = 127;

  static floats nearest(floats values) { return (values + 0x1.8p23F) - 0x1.8p23F; }
  static std::uint8_t code(float value) { return to_int8(value) ^ 0x80U; }
};

struct fp8_levels {
  /// Floats repeat with each octave. This one leaves the scales of small weights normal in f16.
  static constexpr std::array<float, 8> peaks = {120, 112, 104, 96, 88, 80, 72, 64};
  static constexpr float reach = 448;

  /// Floats near `pivot` are as far apart as the levels near the value, so the addition rounds.
  static floats nearest(floats values) {
    const auto octave = std::bit_cast<floats>(std::bit_cast<integers>(values) & 0x7f800000);
    const floats pivot = at_least(octave, 0x1p-6F) * 0x1.8p20F;
    return (values + pivot) - pivot;
  }
  static std::uint8_t code(float value) { return to_fp8(value); }
};

struct nonlinear_levels {
  /// The levels run from -127 to 113 and are not symmetric, so either sign may fit better.
  static constexpr std::array<float, 12> peaks = {-139, -133, -127, -121, -115, -108,
                                                  -101, 101,  107,  113,  119,  126};
  static constexpr float reach = 140;

  /// The levels are integers, so all values in a cell of width 1/2 have the same nearest one.
  static constexpr int cells = 4 * static_cast<int>(reach) + 1;
  static constexpr quantization format{.bits = 4, .levels = level_kind::nonlinear};
  static constexpr auto code_of_cell = [] {
    std::array<std::uint8_t, cells> codes{};
    std::uint8_t code = 0;
    for (int cell = 0; cell < cells; ++cell) {
      const int twice_value = cell - cells / 2;
      if (code < 15 && twice_value >= format.integer_level(code) + format.integer_level(code + 1)) {
        ++code;
      }
      codes[cell] = code;
    }
    return codes;
  }();
  static constexpr auto level_of_cell = [] {
    std::array<float, cells> levels{};
    std::ranges::transform(code_of_cell, levels.begin(),
                           [](std::uint8_t code) { return format.level(code); });
    return levels;
  }();

  static floats nearest(floats values) {
    const integers cell = __builtin_convertvector((values + reach) * 2, integers);
    return floats{level_of_cell[cell[0]], level_of_cell[cell[1]], level_of_cell[cell[2]],
                  level_of_cell[cell[3]]};
  }
  static std::uint8_t code(float value) {
    return code_of_cell[static_cast<int>((value + reach) * 2)];
  }
};

/// The weight of the largest magnitude, with its sign.
float peak_of(const weight_group& weights) {
  floats least{};
  floats most{};
  for (const floats some : weights) {
    least = some < least ? some : least;
    most = some > most ? some : most;
  }
  const float low = std::min({least[0], least[1], least[2], least[3]});
  const float high = std::max({most[0], most[1], most[2], most[3]});
  return -low > high ? low : high;
}

/// Each trial rounds the weights, and then fits a scale to those levels by least squares.
template <class Levels>
float best_scale(const weight_group& weights, float peak) {
  float best = 0;
  float least_error = INFINITY;
  for (const float target : Levels::peaks) {
    // Sums of what rounding leaves over, in levels, stay precise where those of weights would not.
    const float factor = target / peak;
    floats level_squares{};
    floats products{};
    floats rest_squares{};
#pragma GCC unroll 8
    for (const floats some : weights) {
      const floats values = some * factor;
      const floats levels = Levels::nearest(values);
      const floats rest = values - levels;
      level_squares += levels * levels;
      products += levels * rest;
      rest_squares += rest * rest;
    }
    const float stretch = sum_of(products) / sum_of(level_squares);
    const float error = (sum_of(rest_squares) - stretch * sum_of(products)) / (target * target);
    if (error < least_error) {
      least_error = error;
      best = (1 + stretch) / factor;
    }
  }
  return best;
}

template <class Levels>
float quantize_as(std::span<const float> weights, std::span<std::uint8_t> codes) {
  std::array<float, searched_group> padded{};
  std::ranges::copy(weights, padded.begin());
  auto group = std::bit_cast<weight_group>(padded);
  // Below this, f16 has no scale but 0.
  constexpr float least_peak = 0x1p-20F;
  const float peak = peak_of(group);
  const float scale =
      std::fabs(peak) < least_peak ? 0 : from_f16(to_f16(best_scale<Levels>(group, peak)));
  const float factor = scale == 0 ? 0 : 1 / scale;
  for (floats& some : group) {
    some = at_most(at_least(some * factor, -Levels::reach), Levels::reach);
  }
  padded = std::bit_cast<decltype(padded)>(group);
  std::transform(padded.begin(), padded.begin() + weights.size(), codes.begin(),
                 [](float value) { return Levels::code(value); });
  return scale;
}

}  // namespace

float quantize_group(level_kind levels, std::span<const float> weights,
                     std::span<std::uint8_t> codes) {
  TROUPE_ASSERT(weights.size() <= searched_group && codes.size() == weights.size());
  if (levels == level_kind::nonlinear) {
    return quantize_as<nonlinear_levels>(weights, codes);
  }
  return levels == level_kind::fp8 ? quantize_as<fp8_levels>(weights, codes)
                                   : quantize_as<int8_levels>(weights, codes);
}

}  // namespace troupe
