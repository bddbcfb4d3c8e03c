#pragma once

#include <vector>

#include "cpu/host_backend.hpp"
#include "cpu/kernels/kernel_set.hpp"

namespace troupe {

/// A matrix cut into panels, which lie end to end in the order in which a product reads them.
/// Rows and inputs are padded with zeros to whole panels and whole chunks.
class packed_matrix final : public host_matrix {
public:
  packed_matrix(const matrix_source& source, const kernel_set& kernels, page_arena& arena,
                thread_pool& pool);

  const product_kernels& product() const { return product_; }
  int panels() const { return panels_; }
  int steps() const { return steps_; }

  /// The matrix's part of a task.
  panel_task task(int panel) const;

  int rows() const override { return outputs_; }
  matrix_form form() const override { return {gated_ ? 2 * outputs_ : outputs_, gated_, type_}; }
  void add_row(int row, float* to) const override;

private:
  /// The source's rows that one of a panel's two vectors holds.
  struct row_range {
    int first;
    int count;
  };

  std::size_t row_bytes() const { return steps_ * unit_bytes(product_.format); }
  std::byte* panel_at(int panel) const { return data_ + row_bytes() * 2 * lanes_ * panel; }
  int outputs_per_panel() const { return gated_ ? lanes_ : 2 * lanes_; }
  row_range rows_of(int panel, int vector) const;
  int place_in_step(int column) const;
  void pack(int panel, const matrix_reader& reader, std::byte* staging) const;

  product_kernels product_;
  number_type type_;
  int lanes_;
  int inputs_;
  int outputs_;
  bool gated_;
  int steps_;
  int panels_;
  std::byte* data_;
  std::vector<float> bias_;  ///< In the order of the panels.
};

}  // namespace troupe
