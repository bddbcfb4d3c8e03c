#pragma once

#include <cstddef>

#include "base/matrix_source.hpp"
#include "gpu/kernels/strip_layout.hpp"

namespace troupe::gpu {

/// Lays a quantized matrix out in strips, without loss. Thread-safe.
class strip_packer {
public:
  strip_packer(const matrix_source& source, const strip_layout& layout);

  void pack(int first_strip, int count, std::byte* into) const;

private:
  void pack_row(const quantized_rows& rows, int index, std::byte* strip, int row) const;
  void pack_codes(std::span<const std::uint8_t> codes, std::byte* strip, int row) const;
  float unit_of(const quantized_rows& rows, int index) const;

  const matrix_source& source_;
  matrix_reader reader_;
  strip_layout layout_;
  float largest_level_ = 0;
};

}  // namespace troupe::gpu
