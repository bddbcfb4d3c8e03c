#pragma once

#include <cstdint>
#include <span>

#include "base/quantized_rows.hpp"

namespace troupe {

/// A matrix with a row per output, from a quantized file or quantized as it is read. Thread-safe.
class quantized_source {
public:
  virtual ~quantized_source() = default;

  virtual quantization format() const = 0;

  /// Empty, or for each column the input that it multiplies: GPTQ groups inputs in another order.
  virtual std::span<const int> input_order() const { return {}; }

  /// Reshapes `into` and fills it. Throws `error` if the file cannot be read or is not sound.
  virtual void read(std::int64_t first_row, int count, quantized_rows& into) const = 0;
};

}  // namespace troupe
