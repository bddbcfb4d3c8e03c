#pragma once

#include <optional>
#include <vector>

#include "cpu/panel_matrix.hpp"

namespace troupe {

/// Panels of quantized weights, laid out as cpu/kernels/coded_layout.hpp tells.
class coded_matrix final : public panel_matrix {
public:
  /// `kernels` outlive it.
  coded_matrix(const matrix_source& source, const kernel_set& kernels, page_arena& arena,
               thread_pool& pool);

  bool rounds_inputs() const { return integers_.has_value(); }

  int steps() const override { return steps_; }
  int most_rows() const override { return most_coded_rows; }
  void pack_rows(float* packed, tensor_view rows, const int* picked) const override;
  void multiply(const panel_task& task) const override;
  void add_row(int row, float* to) const override;

private:
  std::byte* panel_at(int panel) const override { return data_ + widened_.panel_bytes * panel; }

  const kernel_set& kernels_;
  std::vector<int> input_order_;
  coded_layout widened_;
  std::optional<coded_layout> integers_;  ///< If products round their inputs.
  int steps_;
  std::byte* data_;
};

}  // namespace troupe
