#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/matrix_source.hpp"

namespace troupe {

/// A way to quantize weights while they are loaded.
struct load_quantization {
  std::string_view name;
  quantization format;
  /// Of the matrix that gives the logits, whose errors no later layer averages out.
  quantization output_format;
};

/// Rises whenever the same weights get other codes or scales, since stored KV depends on them.
constexpr int load_quantization_version = 1;

/// Knows "int8", "int4" and "fp8".
std::optional<load_quantization> find_load_quantization(std::string_view name);

/// Has each of its rows quantized when it is read, in one of the formats of a `load_quantization`.
/// Errors speak of `subject`.
void quantize_on_load(matrix_source& matrix, const quantization& format,
                      const std::string& subject);

}  // namespace troupe
