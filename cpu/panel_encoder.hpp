#pragma once

#include <array>
#include <vector>

#include "base/matrix_source.hpp"
#include "base/quantized_rows.hpp"
#include "base/step_extent.hpp"
#include "cpu/kernels/kernel_set.hpp"

namespace troupe {

std::size_t coded_panel_bytes(const quantization& format, int inputs, int lanes);

/// Writes panels as cpu/kernels/coded_layout.hpp tells. It holds one thread's room for that.
class panel_encoder {
public:
  panel_encoder(const kernel_set& kernels, const quantization& format, int inputs);

  /// `panel` is zeroed. `rows` are those of its two vectors.
  void encode(std::byte* panel, const matrix_reader& reader, std::array<row_range, 2> rows);

private:
  void read_rows(const matrix_reader& reader, std::array<row_range, 2> rows);
  void transpose_codes();
  void write_codes(int block);
  void write_fp8(int block);
  void write_factors(int group);

  using row_parts = quantized_rows::row_to_write;
  void write_numbers(std::span<float> row_parts::* part, int index);
  void write_steps(std::span<std::int8_t> row_parts::* part, int index);

  const kernel_set* kernels_;
  quantization format_;
  int padded_inputs_;
  std::array<quantized_rows, 2> read_;
  std::vector<row_parts> columns_;  ///< Of the panel. Those of its padding are empty.
  std::vector<std::uint8_t> padded_codes_;
  std::vector<std::uint64_t> steps_;  ///< With a byte for each code.
  std::byte* next_ = nullptr;
};

}  // namespace troupe
