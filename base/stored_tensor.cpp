#include "base/stored_tensor.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/assert.hpp"
#include "base/error.hpp"
#include "base/quantized_source.hpp"

namespace troupe {
namespace {

std::size_t stride_bytes(const stored_tensor& tensor) {
  return tensor.row_bytes() + size_of(tensor.type) * tensor.skipped_columns;
}

class later_rows final : public quantized_source {
public:
  later_rows(std::shared_ptr<const quantized_source> whole, std::int64_t first)
      : whole_(std::move(whole)), first_(first) {}

  quantization format() const override { return whole_->format(); }
  std::span<const int> input_order() const override { return whole_->input_order(); }

  void read(std::int64_t first_row, int count, quantized_rows& into) const override {
    whole_->read(first_ + first_row, count, into);
  }

private:
  std::shared_ptr<const quantized_source> whole_;
  std::int64_t first_;
};

class some_columns final : public quantized_source {
public:
  some_columns(std::shared_ptr<const quantized_source> whole, int first, int count)
      : whole_(std::move(whole)),
        first_(first),
        count_(count),
        format_(cut_quantization(whole_->format(), first, count)) {
    if (!whole_->input_order().empty()) {
      throw error(
          "weights that were quantized in activation order (desc_act, or actorder \"group\") "
          "cannot be shared among ranks; use --data-parallel-size, or another checkpoint");
    }
  }

  quantization format() const override { return format_; }

  void read(std::int64_t first_row, int count, quantized_rows& into) const override {
    quantized_rows wide;
    whole_->read(first_row, count, wide);
    into.reshape(format_, count, count_);
    into.copy(0, wide, first_);
  }

private:
  std::shared_ptr<const quantized_source> whole_;
  int first_;
  int count_;
  quantization format_;
};

void dequantize(const quantized_source& source, std::int64_t first, std::int64_t count,
                std::byte* into) {
  constexpr std::int64_t rows_at_once = 64;
  const std::span<const int> order = source.input_order();
  quantized_rows rows;
  std::vector<float> weights;
  for (std::int64_t done = 0; done < count; done += rows_at_once) {
    source.read(first + done, static_cast<int>(std::min(rows_at_once, count - done)), rows);
    weights.resize(rows.inputs());
    for (int row = 0; row < rows.rows(); ++row, into += weights.size() * sizeof(float)) {
      rows.dequantize(row, weights);
      for (int column = 0; column < rows.inputs(); ++column) {
        const int input = order.empty() ? column : order[column];
        std::memcpy(into + input * sizeof(float), &weights[column], sizeof(float));
      }
    }
  }
}

}  // namespace

stored_tensor stored_tensor::cut_rows(std::int64_t first, std::int64_t count) const {
  TROUPE_ASSERT(shape.size() == 2 && first + count <= shape[0]);
  stored_tensor part = *this;
  part.shape[0] = count;
  part.offset_bytes += first * stride_bytes(*this);
  if (quantized != nullptr && first > 0) {
    part.quantized = std::make_shared<later_rows>(quantized, first);
  }
  return part;
}

stored_tensor stored_tensor::cut_columns(std::int64_t first, std::int64_t count) const {
  TROUPE_ASSERT(shape.size() == 2 && first + count <= shape[1]);
  stored_tensor part = *this;
  part.shape[1] = count;
  part.offset_bytes += first * size_of(type);
  part.skipped_columns += shape[1] - count;
  if (quantized != nullptr && count < shape[1]) {
    part.quantized = std::make_shared<some_columns>(quantized, first, count);
  }
  return part;
}

void stored_tensor::read_rows(std::int64_t first, std::int64_t count, std::byte* into) const {
  TROUPE_ASSERT(shape.size() <= 2);
  if (quantized != nullptr) {
    dequantize(*quantized, first, count, into);
    return;
  }
  const std::int64_t at_once = skipped_columns == 0 ? count : 1;
  for (std::int64_t row = 0; row < count; row += at_once) {
    source->read(offset_bytes + (first + row) * stride_bytes(*this),
                 {into + row * row_bytes(), at_once * row_bytes()});
  }
}

}  // namespace troupe
