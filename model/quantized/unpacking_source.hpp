#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/quantized_source.hpp"
#include "model/quantized/packed_fields.hpp"

namespace troupe {

/// The weights that share a scale. At the edges of a matrix they may be fewer.
struct scale_block {
  int outputs = 1;
  int inputs = 1;
};

/// The tensors that stand for one quantized matrix, or for a stack of them, in a safetensors file.
struct packed_module {
  int outputs = 0;  ///< Of each matrix.
  int bits = 0;
  level_kind levels = level_kind::centred;
  scale_block block;

  packed_fields codes;
  bool has_signed_codes = false;  ///< Levels, each in an int8.

  packed_fields scales;
  /// Without one, a scale is an E8M0 exponent.
  std::optional<number_type> scale_type;

  std::optional<packed_fields> zero_points;
  int zero_point_shift = 0;   ///< Makes a code of one, modulo the number of codes.
  bool is_symmetric = false;  ///< Any zero points have to be the middle code.

  std::vector<int> input_order;  ///< See `quantized_source`.
};

/// `block.inputs` is a multiple of `least_group`, or covers a whole row.
std::shared_ptr<const quantized_source> unpack_on_load(packed_module module);

}  // namespace troupe
