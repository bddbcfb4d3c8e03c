#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/quantization.hpp"
#include "base/stored_tensor.hpp"

namespace troupe {

class quantized_rows;

/// A weight matrix as a checkpoint holds it, with one row per output.
struct matrix_source {
  std::vector<stored_tensor> parts;  ///< Stacked, so that several projections take one product.
  bool transposed = false;           ///< The parts have a row per input instead.
  bool gated = false;       ///< The first half of the rows are the gates of the second half.
  std::vector<float> bias;  ///< Empty, or one per row.
  /// What the backend is to hold. A quantized matrix stays so, and multiplies as one of this type.
  number_type type = number_type::f32;

  int rows() const;
  int inputs() const;
  int outputs() const { return gated ? rows() / 2 : rows(); }
  std::size_t size_bytes() const;

  /// The format that holds all parts. If there is none, any quantized ones are held as `type`.
  std::optional<quantization> quantized() const;
  /// Of a quantized one; see `quantized_source`.
  std::span<const int> input_order() const;
};

/// Gives a source's rows in its `type`, whichever way they are stored. Thread-safe.
class matrix_reader {
public:
  explicit matrix_reader(const matrix_source& source);

  void read_rows(int first, int count, std::byte* into, std::size_t stride_bytes) const;
  /// Reshapes `into` and fills it, in the format of `matrix_source::quantized`.
  void read_quantized(int first, int count, quantized_rows& into) const;

private:
  void read_part(std::size_t part, int first, int count, std::byte* into,
                 std::size_t stride_bytes) const;

  const matrix_source& source_;
  std::optional<quantization> format_;
  /// Transposed parts are read whole, since one of our rows would take a read per element.
  std::vector<std::vector<std::byte>> whole_parts_;
};

/// All of a small tensor, such as a bias.
std::vector<float> read_floats(const stored_tensor& tensor);

}  // namespace troupe
