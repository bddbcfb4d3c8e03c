#pragma once

#include <vector>

#include "base/matrix_source.hpp"
#include "base/operation_params.hpp"
#include "selftest/table.hpp"

namespace troupe::selftest {

/// A backend may round a product's inputs to int8, in blocks of so many columns of the matrix.
constexpr int rounded_block = 32;

/// A value, and how far from it a device's may lie.
struct ranged_value {
  double value = 0;
  double error = 0;
};
using ranged_row = std::vector<ranged_value>;

ranged_row exact_row(std::span<const float> values);

/// The weights that a quantized matrix stands for, with its products in doubles.
class dequantized_matrix {
public:
  /// The device may round weights to `held`.
  dequantized_matrix(const matrix_source& source, number_type held);

  /// Rows that lose nothing in 16 bits, or in blocks of int8. The blocks' scales differ.
  table lossless_inputs(int rows) const;
  /// Adds what rounding to blocks of int8 may do.
  ranged_row with_block_rounding(ranged_row in) const;

  ranged_row weights(int row) const;
  /// With the bias.
  ranged_row sums(const ranged_row& in) const;
  /// `function` is none or SiLU.
  ranged_row finish(ranged_row sums, activation function) const;

private:
  std::vector<int> order_;  ///< By column, its input.
  std::vector<float> bias_;
  bool gated_;
  number_type held_;
  // By input.
  table weights_;
  table sizes_;  ///< Of the terms that a backend may make a weight of.
};

}  // namespace troupe::selftest
