#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/quantization.hpp"

namespace troupe {

/// Some rows of a quantized matrix on their way from a file to a backend, with nothing packed.
class quantized_rows {
public:
  /// One row's part of each array. The sizes are those that `quantization` counts.
  template <class Code, class Number, class Step>
  struct row_parts {
    std::span<Code> codes;
    std::span<Number> scales;  ///< Like `offsets`, numbers that the scale type holds exactly.
    std::span<Step> scale_steps;
    std::span<Number> offsets;
    std::span<Step> offset_steps;
  };
  using row_to_write = row_parts<std::uint8_t, float, std::int8_t>;
  using row_to_read = row_parts<const std::uint8_t, const float, const std::int8_t>;

  /// Keeps the memory that it has. All contents are then to be written.
  void reshape(const quantization& format, int rows, int inputs);

  const quantization& format() const { return format_; }
  int rows() const { return rows_; }
  int inputs() const { return inputs_; }

  row_to_write row(int index);
  row_to_read row(int index) const;

  // With spans or zero points these are f32 products, each rounded once.
  float scale(int row, int group) const;
  float offset(int row, int group) const;

  /// In f32: the product is rounded, and then the difference.
  void dequantize(int row, std::span<float> weights) const;

  /// Fills rows from `first_row` on with those of `from`, whose inputs begin at `first_input`. This
  /// format has to hold them without loss; see `common_quantization` and `cut_quantization`.
  void copy(int first_row, const quantized_rows& from, int first_input = 0);

private:
  void copy_codes(int row, const quantized_rows& from, int from_row, int first_input);
  void copy_factors(int row, const quantized_rows& from, int from_row, int first_input);

  quantization format_;
  int rows_ = 0;
  int inputs_ = 0;
  std::vector<std::uint8_t> codes_;
  std::vector<float> scales_;
  std::vector<std::int8_t> scale_steps_;
  std::vector<float> offsets_;
  std::vector<std::int8_t> offset_steps_;
};

/// The format of `count` inputs from `first` on. Throws `error` if no group can begin there.
quantization cut_quantization(const quantization& format, int first, int count);

}  // namespace troupe
