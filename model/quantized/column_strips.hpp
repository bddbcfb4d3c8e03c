#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/byte_source.hpp"

namespace troupe {

/// A matrix in a file. A row's fields follow each other from the lowest bit of its first byte on.
struct field_grid {
  std::shared_ptr<const byte_source> source;
  std::uint64_t offset_bytes = 0;
  std::uint64_t stride_bytes = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  int bits = 0;  ///< Of a field: 1 to 32.
};

/// Gives the columns of a matrix that is stored by rows. It reads a strip of them at a time, and
/// drops that once it has given as many as the strip has. Thread-safe.
class column_strips {
public:
  explicit column_strips(field_grid grid);

  /// `into` takes a field of each row.
  void read(std::int64_t column, std::span<std::uint32_t> into) const;

private:
  /// The first 32-bit word of every row, then the second, and so on.
  using words = std::vector<std::uint32_t>;

  struct strip {
    std::mutex mutex;
    std::shared_ptr<const words> held;
    std::int64_t columns_given = 0;
  };

  std::shared_ptr<const words> take(std::int64_t index) const;
  words read_strip(std::int64_t first_column, std::int64_t columns) const;

  field_grid grid_;
  std::int64_t strip_columns_;
  mutable std::vector<strip> strips_;
};

}  // namespace troupe
