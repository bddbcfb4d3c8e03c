#include "base/matrix_source.hpp"

#include <algorithm>
#include <cstring>

#include "base/assert.hpp"
#include "base/quantized_source.hpp"

namespace troupe {
namespace {

int rows_of(const stored_tensor& part, bool transposed) {
  return static_cast<int>(part.shape.at(transposed ? 1 : 0));
}

std::vector<std::byte> read_whole(const stored_tensor& tensor) {
  std::vector<std::byte> bytes(tensor.shape.at(0) * tensor.row_bytes());
  tensor.read_rows(0, tensor.shape[0], bytes.data());
  return bytes;
}

/// Copies `count` numbers that lie `step` elements apart.
void copy_numbers(number_type from_type, const std::byte* from, std::size_t step,
                  number_type to_type, std::byte* to, std::size_t count) {
  if (from_type == number_type::f32 && to_type == number_type::f32) {
    for (std::size_t i = 0; i < count; ++i) {
      std::memcpy(to + i * sizeof(float), from + i * step * sizeof(float), sizeof(float));
    }
    return;
  }
  for (std::size_t i = 0; i < count; ++i) {
    store_number(to_type, to, i, load_number(from_type, from, i * step));
  }
}

/// Calls `read(part, its first row, rows, rows before them)` for the parts that have those rows.
template <class Read>
void for_each_part(const matrix_source& source, int first, int count, const Read& read) {
  int done = 0;
  for (std::size_t part = 0; done < count; ++part) {
    const int part_rows = rows_of(source.parts.at(part), source.transposed);
    const int taken = std::clamp(part_rows - first, 0, count - done);
    if (taken > 0) {
      read(part, first, taken, done);
    }
    first = std::max(0, first - part_rows);
    done += taken;
  }
}

}  // namespace

int matrix_source::rows() const {
  int total = 0;
  for (const auto& part : parts) {
    total += rows_of(part, transposed);
  }
  return total;
}

int matrix_source::inputs() const {
  return rows_of(parts.front(), !transposed);
}

std::size_t matrix_source::size_bytes() const {
  if (parts.empty()) {
    return 0;
  }
  const auto format = quantized();
  return rows() * (format ? format->row_bytes(inputs()) : size_of(type) * inputs());
}

std::optional<quantization> matrix_source::quantized() const {
  std::optional<quantization> common;
  for (const stored_tensor& part : parts) {
    if (transposed || part.quantized == nullptr ||
        !std::ranges::equal(part.quantized->input_order(), input_order())) {
      return std::nullopt;
    }
    const quantization format = part.quantized->format();
    common = common_quantization(common.value_or(format), format);
    if (!common) {
      break;
    }
  }
  return common;
}

std::span<const int> matrix_source::input_order() const {
  return parts.front().quantized->input_order();
}

matrix_reader::matrix_reader(const matrix_source& source)
    : source_(source), format_(source.quantized()) {
  if (source.transposed) {
    for (const auto& part : source.parts) {
      whole_parts_.push_back(read_whole(part));
    }
  }
}

void matrix_reader::read_rows(int first, int count, std::byte* into,
                              std::size_t stride_bytes) const {
  for_each_part(source_, first, count, [&](std::size_t part, int from, int taken, int done) {
    read_part(part, from, taken, into + done * stride_bytes, stride_bytes);
  });
}

void matrix_reader::read_quantized(int first, int count, quantized_rows& into) const {
  TROUPE_ASSERT(format_.has_value());
  into.reshape(*format_, count, source_.inputs());
  for_each_part(source_, first, count, [&](std::size_t part, int from, int taken, int done) {
    const quantized_source& stored = *source_.parts[part].quantized;
    if (taken == count && stored.format() == into.format()) {
      stored.read(from, taken, into);
      return;
    }
    quantized_rows rows;
    stored.read(from, taken, rows);
    into.copy(done, rows);
  });
}

void matrix_reader::read_part(std::size_t part, int first, int count, std::byte* into,
                              std::size_t stride_bytes) const {
  const stored_tensor& tensor = source_.parts[part];
  const std::size_t inputs = source_.inputs();
  if (source_.transposed) {
    for (int row = 0; row < count; ++row) {
      copy_numbers(tensor.type, &whole_parts_[part][(first + row) * size_of(tensor.type)],
                   rows_of(tensor, true), source_.type, into + row * stride_bytes, inputs);
    }
    return;
  }
  const std::size_t row_bytes = tensor.row_bytes();
  if (tensor.type == source_.type && stride_bytes == row_bytes) {
    tensor.read_rows(first, count, into);
    return;
  }
  std::vector<std::byte> stored(count * row_bytes);
  tensor.read_rows(first, count, stored.data());
  for (int row = 0; row < count; ++row) {
    copy_numbers(tensor.type, &stored[row * row_bytes], 1, source_.type, into + row * stride_bytes,
                 inputs);
  }
}

std::vector<float> read_floats(const stored_tensor& tensor) {
  const auto bytes = read_whole(tensor);
  std::vector<float> values(bytes.size() / size_of(tensor.type));
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = load_number(tensor.type, bytes.data(), i);
  }
  return values;
}

}  // namespace troupe
