#include "model/interleaved_tensor.hpp"

#include <algorithm>
#include <cstring>

#include "base/assert.hpp"
#include "base/quantized_source.hpp"

namespace troupe {
namespace {

/// Every `count`th unit of a tensor's bytes.
class spaced_bytes final : public byte_source {
public:
  spaced_bytes(const stored_tensor& whole, std::size_t unit_bytes, int first, int count)
      : whole_(whole.source),
        start_bytes_(whole.offset_bytes + first * unit_bytes),
        unit_bytes_(unit_bytes),
        stride_bytes_(count * unit_bytes) {}

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    if (into.empty()) {
      return;
    }
    const std::uint64_t begin = place_of(offset);
    std::vector<std::byte> all(place_of(offset + into.size() - 1) + 1 - begin);
    whole_->read(begin, all);
    std::size_t piece = unit_bytes_ - offset % unit_bytes_;
    for (std::size_t done = 0, from = 0; done < into.size(); piece = unit_bytes_) {
      std::memcpy(&into[done], &all[from], std::min(piece, into.size() - done));
      done += piece;
      from += piece + stride_bytes_ - unit_bytes_;
    }
  }

private:
  std::uint64_t place_of(std::uint64_t offset) const {
    return start_bytes_ + offset / unit_bytes_ * stride_bytes_ + offset % unit_bytes_;
  }

  std::shared_ptr<const byte_source> whole_;
  std::uint64_t start_bytes_;
  std::size_t unit_bytes_;
  std::size_t stride_bytes_;
};

class spaced_quantized_rows final : public quantized_source {
public:
  spaced_quantized_rows(const stored_tensor& whole, int first, int count)
      : whole_(whole.quantized),
        inputs_(static_cast<int>(whole.shape[1])),
        first_(first),
        count_(count) {}

  quantization format() const override { return whole_->format(); }
  std::span<const int> input_order() const override { return whole_->input_order(); }

  void read(std::int64_t first_row, int rows, quantized_rows& into) const override {
    into.reshape(format(), rows, inputs_);
    quantized_rows one;
    for (int row = 0; row < rows; ++row) {
      whole_->read(first_ + (first_row + row) * count_, 1, one);
      into.copy(row, one);
    }
  }

private:
  std::shared_ptr<const quantized_source> whole_;
  int inputs_;
  int first_;
  int count_;
};

stored_tensor every_nth(const stored_tensor& whole, int axis, int first, int count) {
  TROUPE_ASSERT(whole.shape.size() == 2 && whole.skipped_columns == 0);
  TROUPE_ASSERT(first < count && whole.shape[axis] % count == 0);
  if (count == 1) {
    return whole;
  }
  stored_tensor part{.type = whole.type, .shape = whole.shape};
  part.shape[axis] /= count;
  if (whole.quantized != nullptr) {
    TROUPE_ASSERT(axis == 0);
    part.quantized = std::make_shared<spaced_quantized_rows>(whole, first, count);
  } else {
    const std::size_t unit_bytes = axis == 0 ? whole.row_bytes() : size_of(whole.type);
    part.source = std::make_shared<spaced_bytes>(whole, unit_bytes, first, count);
  }
  return part;
}

}  // namespace

stored_tensor every_nth_row(const stored_tensor& whole, int first, int count) {
  return every_nth(whole, 0, first, count);
}

stored_tensor every_nth_column(const stored_tensor& whole, int first, int count) {
  return every_nth(whole, 1, first, count);
}

}  // namespace troupe
