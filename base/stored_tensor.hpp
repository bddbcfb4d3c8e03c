#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/byte_source.hpp"
#include "base/number_type.hpp"

namespace troupe {

class quantized_source;

/// Where a row-major tensor lies in a checkpoint. Backends read it piece by piece into their own
/// layout, so the file's pages never count as the server's memory.
struct stored_tensor {
  number_type type = number_type::f32;
  std::vector<std::int64_t> shape;
  std::shared_ptr<const byte_source> source;
  std::uint64_t offset_bytes = 0;
  std::int64_t skipped_columns = 0;  ///< Between two rows of a matrix that is cut from a wider one.
  /// If there is one, it stands for the three fields above, and `type` is f32. It has a row for
  /// each index of all axes but the last.
  std::shared_ptr<const quantized_source> quantized;

  // Parts of a matrix. Throws `error` if quantized columns cannot be cut there.
  stored_tensor cut_rows(std::int64_t first, std::int64_t count) const;
  stored_tensor cut_columns(std::int64_t first, std::int64_t count) const;

  /// Reads rows of a matrix, or elements of a vector, and nothing between them. Quantized rows
  /// come as the weights that they stand for, in the order of their inputs.
  void read_rows(std::int64_t first, std::int64_t count, std::byte* into) const;
  std::size_t row_bytes() const { return size_of(type) * (shape.size() > 1 ? shape[1] : 1); }
};

}  // namespace troupe
