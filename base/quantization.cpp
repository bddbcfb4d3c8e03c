#include "base/quantization.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace troupe {
namespace {

bool is_table(level_kind levels) {
  return levels == level_kind::nonlinear || levels == level_kind::fp4;
}

/// The bits that its levels take as centred codes.
int centred_bits(const quantization& format) {
  const int bits = format.bits + (format.levels == level_kind::from_zero ? 1 : 0);
  return is_table(format.levels) || bits == 7 ? 8 : bits;
}

offset_kind common_offsets(offset_kind one, offset_kind other) {
  if (one == offset_kind::none || other == offset_kind::none) {
    return one == offset_kind::none ? other : one;
  }
  return one == other ? one : offset_kind::free;
}

}  // namespace

std::string name_of(const quantization& format) {
  return format.levels == level_kind::fp8 ? "fp8" : fmt::format("{}-bit", format.bits);
}

std::string full_name_of(const quantization& format) {
  return fmt::format("{}/{}/{}/{}/{}/{}", format.bits, static_cast<int>(format.levels),
                     format.group, format.has_spans, name_of(format.scale_type),
                     static_cast<int>(format.offsets));
}

std::optional<quantization> common_quantization(const quantization& one,
                                                const quantization& other) {
  quantization both = one;
  if (one.levels == other.levels) {
    both.bits = std::max(one.bits, other.bits);
  } else if (one.levels == level_kind::fp8 || other.levels == level_kind::fp8) {
    return std::nullopt;
  } else {
    both.levels = level_kind::centred;
    both.bits = std::max(centred_bits(one), centred_bits(other));
  }
  both.group = std::gcd(one.group, other.group);
  both.offsets = common_offsets(one.offsets, other.offsets);
  const bool frees_zero_points =
      both.offsets == offset_kind::free &&
      (one.offsets == offset_kind::zero_points || other.offsets == offset_kind::zero_points);
  if (one.has_spans != other.has_spans || one.scale_type != other.scale_type || frees_zero_points) {
    both.has_spans = false;
    both.scale_type = number_type::f32;
  }
  return both;
}

}  // namespace troupe
