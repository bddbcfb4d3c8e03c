#pragma once

#include <vector>

#include "cpu/host_backend.hpp"
#include "cpu/kernels/kernel_set.hpp"

namespace troupe {

/// A matrix cut into panels, which lie end to end in the order in which a product reads them.
/// Rows are padded with zeros to whole panels.
class panel_matrix : public host_matrix {
public:
  int panels() const { return panels_; }
  int rows() const override { return outputs_; }
  matrix_form form() const override { return {gated_ ? 2 * outputs_ : outputs_, gated_, type_}; }

  /// The words that a row of activations takes when it is packed.
  virtual int steps() const = 0;
  /// The most rows that a task may have.
  virtual int most_rows() const = 0;
  /// Lays out activations for `multiply`. Unless `picked` is null, it says where each row lies.
  virtual void pack_rows(float* packed, tensor_view rows, const int* picked) const = 0;
  virtual void multiply(const panel_task& task) const = 0;

  /// The matrix's part of a task.
  panel_task task(int panel) const;

protected:
  static constexpr int max_lanes = 16;

  panel_matrix(const matrix_source& source, int lanes);

  virtual std::byte* panel_at(int panel) const = 0;

  /// The source's rows that one of a panel's two vectors holds.
  row_range rows_of(int panel, int vector) const;

  number_type type() const { return type_; }
  int lanes() const { return lanes_; }
  int inputs() const { return inputs_; }

private:
  int outputs_per_panel() const { return gated_ ? lanes_ : 2 * lanes_; }

  number_type type_;
  int lanes_;
  int inputs_;
  int outputs_;
  bool gated_;
  int panels_;
  std::vector<float> bias_;  ///< In the order of the panels.
};

}  // namespace troupe
