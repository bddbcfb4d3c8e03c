#pragma once

#include <cstdint>
#include <span>

#include "base/quantization.hpp"

namespace troupe {

constexpr int searched_group = 32;

/// Quantizes up to `searched_group` finite weights, and returns their scale, which f16 holds. Of
/// several scales it takes the one with the least squared error. `centred` levels have 8 bits here,
/// and the only others are `nonlinear` and `fp8`. The result is the same on every processor.
float quantize_group(level_kind levels, std::span<const float> weights,
                     std::span<std::uint8_t> codes);

}  // namespace troupe
