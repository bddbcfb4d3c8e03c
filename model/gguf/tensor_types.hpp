#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/number_type.hpp"
#include "base/quantized_rows.hpp"

namespace troupe {

/// A row of a GGUF tensor is a whole number of blocks of its type.
struct gguf_type {
  std::uint32_t id = 0;
  std::string_view name;
  int block_weights = 1;
  int block_bytes = 0;
  number_type number = number_type::f32;

  /// Null for plain numbers. Fills a row of `format` from its blocks, without loss.
  void (*unpack)(const std::uint8_t* blocks, const quantized_rows::row_to_write& row) = nullptr;
  quantization format;
};

/// Null if Troupe cannot read the type.
const gguf_type* find_gguf_type(std::uint32_t id);

/// Of a type that Troupe cannot read. Its number stands for an unknown one.
std::string name_of_other_gguf_type(std::uint32_t id);

/// Those that it can read, for messages.
std::string gguf_type_names();

}  // namespace troupe
