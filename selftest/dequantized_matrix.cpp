#include "selftest/dequantized_matrix.hpp"

#include <algorithm>
#include <numeric>

#include "base/quantized_source.hpp"
#include "selftest/random_quantized.hpp"
#include "selftest/rounding.hpp"

namespace troupe::selftest {
namespace {

/// Independent errors add up as a random walk. Each lies within its bound, with a deviation of at
/// most 0.58 of that, so this is seven deviations.
double random_walk(double sum_of_squared_bounds) {
  return 4 * std::sqrt(sum_of_squared_bounds);
}

double squared(double value) {
  return value * value;
}

}  // namespace

ranged_row exact_row(std::span<const float> values) {
  ranged_row row;
  for (const float value : values) {
    row.push_back({value});
  }
  return row;
}

dequantized_matrix::dequantized_matrix(const matrix_source& source, number_type held)
    : order_(source.inputs()),
      bias_(source.bias),
      gated_(source.gated),
      held_(held),
      weights_{source.rows(), source.inputs()},
      sizes_(weights_) {
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::copy(source.input_order(), order_.begin());
  bias_.resize(source.rows());
  quantized_rows rows;
  std::vector<float> columns(order_.size());
  for (int row = 0; const stored_tensor& part : source.parts) {
    const quantization format = part.quantized->format();
    const float level = largest_level(format);
    for (int own_row = 0; own_row < part.shape[0]; ++own_row, ++row) {
      part.quantized->read(own_row, 1, rows);
      rows.dequantize(0, columns);
      for (int column = 0; column < weights_.columns; ++column) {
        const int group = column / format.group;
        weights_.row(row)[order_[column]] = columns[column];
        sizes_.row(row)[order_[column]] =
            format.levels == level_kind::fp8
                ? std::abs(columns[column])
                : level * std::abs(rows.scale(0, group)) + std::abs(rows.offset(0, group));
      }
    }
  }
}

table dequantized_matrix::lossless_inputs(int rows) const {
  table in{rows, weights_.columns};
  for (int row = 0; row < rows; ++row) {
    const std::vector<int> codes = random_integers(in.columns, 255, row + 1);
    for (int column = 0; column < in.columns; ++column) {
      const int block = column / rounded_block + row;
      const int largest = block % 2 == 0 ? 127 : -127;
      const int code = column % rounded_block == 0 ? largest : codes[column] - 127;
      in.row(row)[order_[column]] = std::ldexp(static_cast<float>(code), -7 - block % 3);
    }
  }
  return in;
}

ranged_row dequantized_matrix::with_block_rounding(ranged_row in) const {
  for (std::size_t first = 0; first < in.size(); first += rounded_block) {
    const auto block =
        std::span(order_).subspan(first, std::min<std::size_t>(rounded_block, in.size() - first));
    double largest = 0;
    for (const int input : block) {
      largest = std::max(largest, std::abs(in[input].value) + in[input].error);
    }
    for (const int input : block) {
      in[input].error += unit_roundoff(number_type::int8) * largest;
    }
  }
  return in;
}

ranged_row dequantized_matrix::weights(int row) const {
  ranged_row result = exact_row(weights_.row(row));
  for (int input = 0; input < weights_.columns; ++input) {
    result[input].error = 3 * unit_roundoff(held_) * sizes_.row(row)[input];
  }
  return result;
}

ranged_row dequantized_matrix::sums(const ranged_row& in) const {
  ranged_row out;
  for (int row = 0; row < weights_.rows; ++row) {
    const float* weights = weights_.row(row).data();
    const float* sizes = sizes_.row(row).data();
    double sum = bias_[row];
    double term_sizes = std::abs(sum);
    double squares = 0;
    for (int input = 0; input < weights_.columns; ++input) {
      const auto [value, error] = in[input];
      const double size = sizes[input] * (std::abs(value) + error);
      sum += weights[input] * value;
      term_sizes += size;
      // A scale, its product and the difference may each be rounded.
      squares += squared(weights[input] * error) + 3 * squared(unit_roundoff(held_) * size);
    }
    out.push_back({sum, sum_error(weights_.columns) * term_sizes + random_walk(squares)});
  }
  return out;
}

ranged_row dequantized_matrix::finish(ranged_row sums, activation function) const {
  constexpr double steepest_slope = 1.1;
  const std::size_t outputs = gated_ ? sums.size() / 2 : sums.size();
  for (std::size_t output = 0; output < outputs; ++output) {
    auto& [value, error] = sums[output];
    if (function == activation::silu) {
      error = steepest_slope * error + 4 * FLT_EPSILON * std::abs(value);
      value /= 1 + std::exp(-value);
    }
    if (gated_) {
      const ranged_value factor = sums[outputs + output];
      error = error * std::abs(factor.value) + (std::abs(value) + error) * factor.error;
      value *= factor.value;
    }
  }
  sums.resize(outputs);
  return sums;
}

}  // namespace troupe::selftest
