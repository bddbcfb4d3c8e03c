#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "model/quantized/column_strips.hpp"
#include "model/raw_tensor.hpp"

namespace troupe {

/// How a tensor holds the fields of each output: its codes, scales or zero points. Fields that
/// follow each other do so from the lowest bit on, also from one word into the next.
enum class field_layout {
  rows,             ///< A row for each output.
  word_rows,        ///< The same, padded to whole 32-bit words.
  word_columns,     ///< Those words, transposed.
  columns,          ///< A row for each field, in which the outputs follow each other.
  awq_columns,      ///< The same, but of each eight outputs the even ones come first.
  stacked_columns,  ///< The 32-bit words of `columns`, transposed.
};

/// The fields of some outputs.
class fetched_fields {
public:
  fetched_fields(int outputs, std::size_t stride_bytes, int bits);

  std::span<std::uint32_t> words() { return words_; }

  /// `Field` is std::uint8_t or std::uint32_t.
  template <class Field>
  void unpack(int output, std::span<Field> into) const;

private:
  std::vector<std::uint32_t> words_;
  std::size_t stride_bytes_;
  int bits_;
};

/// A tensor of small fields, whose shape its maker has checked. Thread-safe.
class packed_fields {
public:
  packed_fields(raw_tensor tensor, field_layout layout, int bits, std::int64_t outputs, int fields);

  const std::string& name() const { return tensor_.name; }
  int fields() const { return fields_; }

  fetched_fields fetch(std::int64_t first_output, int count) const;

private:
  void read_stacked_column(std::int64_t output, std::span<std::uint32_t> into) const;

  raw_tensor tensor_;
  field_layout layout_;
  int bits_;
  int fields_;
  std::size_t row_bytes_;  ///< Of one output's fields, side by side.
  std::shared_ptr<const column_strips> columns_;
};

}  // namespace troupe
