#pragma once

#include <cstddef>
#include <cstdint>

#include "base/tensor_view.hpp"
#include "gpu/kernels/strip_layout.hpp"

namespace troupe::gpu {

/// Inputs are put into the order of a matrix's columns in so many rows at a time.
constexpr int reordered_rows = 1024;

/// Device memory that the products with quantized matrices use in turn.
struct packed_room {
  float* partial_sums = nullptr;
  std::size_t partial_bytes = 0;
  int* arrivals = nullptr;  ///< By tile; zero between launches.
  int tiles = 0;
  std::uint16_t* reordered = nullptr;
};

/// A matrix on the device, with a row per sum. If it is quantized, its data are strips, and its
/// type is that in which it multiplies.
struct weights_view : tensor_view {
  strip_layout layout;
  // Null if inputs and columns are the same. The orders of several matrices lie end to end.
  const int* input_of_column = nullptr;
  const int* column_of_input = nullptr;
  packed_room room;

  constexpr bool is_packed() const { return layout.size_bytes > 0; }
  constexpr int strips() const { return divide_up(rows, strip_rows); }

  constexpr const std::byte* strip(int index) const {
    return static_cast<const std::byte*>(data) +
           static_cast<std::size_t>(index) * layout.size_bytes;
  }

  constexpr std::size_t matrix_bytes() const {
    return is_packed() ? static_cast<std::size_t>(strips()) * layout.size_bytes : size_bytes();
  }

  /// One of those that lie end to end.
  constexpr weights_view matrix(int index) const {
    weights_view other = *this;
    other.data = static_cast<std::byte*>(data) + index * matrix_bytes();
    if (input_of_column != nullptr) {
      other.input_of_column += index * columns;
      other.column_of_input += index * columns;
    }
    return other;
  }
};

}  // namespace troupe::gpu
