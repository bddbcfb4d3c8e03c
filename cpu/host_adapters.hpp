#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/backend.hpp"
#include "cpu/page_memory.hpp"

namespace troupe {

/// The rows of a product that have one adapter.
struct adapted_rows {
  std::span<const int> rows;  ///< Ascending.
  const weight_matrix* shrink;
  const weight_matrix* expand;
  const float* scales;  ///< By column of `shrunk`.
  tensor_view shrunk;   ///< Room for a row for each of `rows`.
};

/// The adapters of a CPU backend, and which rows of the step take them.
class host_adapters {
public:
  using matrix_maker =
      std::function<std::unique_ptr<weight_matrix>(const matrix_source&, page_arena&)>;

  void hold_in_f32() { holds_f32_ = true; }
  void reserve(const step_limits& limits);
  void load(adapter_slot slot, std::span<const matrix_update> updates, const matrix_maker& make);
  void unload(adapter_slot slot) { slots_.at(slot).reset(); }

  void begin_step(const batch& step);

  /// Of so many rows, those whose adapters update the matrix. They last until the next call.
  std::span<const adapted_rows> group(int rows, const adapter_params& params);

private:
  struct update {
    std::unique_ptr<weight_matrix> shrink;  ///< Null if the matrix is left as it is.
    std::unique_ptr<weight_matrix> expand;
    std::vector<float> scales;
  };

  struct adapter {
    page_arena arena{page_size::huge, std::size_t{16} << 20};
    std::vector<update> by_matrix;
  };

  void sort_rows(std::span<const adapter_slot> adapter_of_row, int matrix);

  bool holds_f32_ = false;
  int matrices_ = 0;
  std::vector<std::unique_ptr<adapter>> slots_;
  // The step at hand. Both are empty if none of its runs has an adapter.
  std::vector<adapter_slot> of_row_;
  std::vector<adapter_slot> of_output_;
  // The product at hand.
  std::vector<int> sorted_rows_;
  std::vector<adapted_rows> groups_;
  std::vector<float> shrunk_;
};

}  // namespace troupe
