#include "model/gguf/tensor_sources.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "base/quantized_source.hpp"

namespace troupe {
namespace {

/// llama.cpp rotates neighbouring dimensions of a Llama's head, and transformers the same place in
/// its two halves. This gives the rows of queries and keys in the second order, from byte 0 on.
class unpaired_rows final : public byte_source {
public:
  unpaired_rows(const gguf_tensor& tensor, int head_size)
      : file_(tensor.file),
        start_(tensor.offset_bytes),
        row_bytes_(tensor.shape.size() == 1 ? tensor.type->block_bytes : tensor.row_bytes()),
        pairs_(head_size / 2) {}

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    std::vector<std::byte> stored;
    const std::uint64_t half_bytes = pairs_ * row_bytes_;
    while (!into.empty()) {
      // As much as lies in one half of a head: every other row of a stretch of the file.
      const std::uint64_t half = offset / half_bytes;
      const std::uint64_t pair = offset % half_bytes / row_bytes_;
      const std::uint64_t skipped = offset % row_bytes_;
      const auto size = std::min<std::uint64_t>(into.size(), half_bytes - offset % half_bytes);
      const std::uint64_t rows = divide_up(skipped + size, row_bytes_);
      stored.resize((2 * rows - 1) * row_bytes_);
      file_->read(start_ + (2 * (half / 2 * pairs_ + pair) + half % 2) * row_bytes_, stored);
      for (std::uint64_t row = 1; row < rows; ++row) {
        std::memcpy(&stored[row * row_bytes_], &stored[2 * row * row_bytes_], row_bytes_);
      }
      std::memcpy(into.data(), &stored[skipped], size);
      into = into.subspan(size);
      offset += size;
    }
  }

private:
  std::shared_ptr<const byte_source> file_;
  std::uint64_t start_;
  std::uint64_t row_bytes_;
  std::uint64_t pairs_;
};

bool are_finite(std::span<const float> numbers) {
  return std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); });
}

class gguf_blocks final : public quantized_source {
public:
  gguf_blocks(const gguf_tensor& tensor, const stored_tensor& bytes, std::string description)
      : type_(*tensor.type),
        inputs_(static_cast<int>(tensor.shape.back())),
        row_bytes_(tensor.row_bytes()),
        source_(bytes.source),
        start_(bytes.offset_bytes),
        description_(std::move(description)) {}

  quantization format() const override { return type_.format; }

  void read(std::int64_t first_row, int count, quantized_rows& into) const override {
    std::vector<std::uint8_t> blocks(count * row_bytes_);
    source_->read(start_ + first_row * row_bytes_, std::as_writable_bytes(std::span(blocks)));
    into.reshape(type_.format, count, inputs_);
    for (int index = 0; index < count; ++index) {
      const quantized_rows::row_to_write row = into.row(index);
      type_.unpack(&blocks[index * row_bytes_], row);
      if (!are_finite(row.scales) || !are_finite(row.offsets)) {
        throw error(
            fmt::format("{} has a scale that is not finite; the file is damaged, or was "
                        "quantized from weights that overflowed",
                        description_));
      }
    }
  }

private:
  const gguf_type& type_;
  int inputs_;
  std::size_t row_bytes_;
  std::shared_ptr<const byte_source> source_;
  std::uint64_t start_;
  std::string description_;
};

}  // namespace

stored_tensor open_gguf_tensor(const gguf_tensor& tensor, int paired_head_size,
                               const std::string& description) {
  const bool is_quantized = tensor.type->unpack != nullptr;
  if (is_quantized && tensor.shape.size() == 1) {
    throw error(fmt::format("{} is a vector of type {}, but only matrices may be quantized",
                            description, tensor.type->name));
  }
  stored_tensor opened{.type = tensor.type->number,
                       .shape = tensor.shape,
                       .source = tensor.file,
                       .offset_bytes = tensor.offset_bytes};
  if (paired_head_size > 0) {
    if (paired_head_size % 2 != 0 || tensor.shape.front() % paired_head_size != 0) {
      throw error(fmt::format("{} has {} rows, which are not whole heads of {}", description,
                              tensor.shape.front(), paired_head_size));
    }
    opened.source = std::make_shared<unpaired_rows>(tensor, paired_head_size);
    opened.offset_bytes = 0;
  }
  if (!is_quantized) {
    return opened;
  }
  return {.shape = tensor.shape,
          .quantized = std::make_shared<gguf_blocks>(tensor, opened, description)};
}

}  // namespace troupe
