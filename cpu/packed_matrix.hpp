#pragma once

#include <limits>

#include "cpu/panel_matrix.hpp"

namespace troupe {

/// Panels of 16-bit or f32 weights. Inputs are padded with zeros to whole chunks.
class packed_matrix final : public panel_matrix {
public:
  packed_matrix(const matrix_source& source, const kernel_set& kernels, page_arena& arena,
                thread_pool& pool);

  int steps() const override { return steps_; }
  int most_rows() const override { return std::numeric_limits<int>::max(); }
  void pack_rows(float* packed, tensor_view rows, const int* picked) const override {
    product_.pack_rows(packed, rows, picked, steps_);
  }
  void multiply(const panel_task& task) const override { product_.multiply(task); }
  void add_row(int row, float* to) const override;

private:
  std::size_t row_bytes() const { return steps_ * unit_bytes(product_.format); }
  std::byte* panel_at(int panel) const override {
    return data_ + row_bytes() * 2 * lanes() * panel;
  }
  int place_in_step(int column) const;
  void pack(int panel, const matrix_reader& reader, std::byte* staging) const;

  product_kernels product_;
  int steps_;
  std::byte* data_;
};

}  // namespace troupe
