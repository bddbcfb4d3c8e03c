#include "model/quantized/packed_fields.hpp"

#include <cstring>
#include <utility>

#include "base/arithmetic.hpp"

namespace troupe {
namespace {

constexpr int word_bits = 32;
constexpr std::size_t word_bytes = 4;

std::size_t bytes_of(std::int64_t fields, int bits, std::int64_t unit_bits) {
  return round_up(fields * bits, unit_bits) / 8;
}

std::int64_t awq_place(std::int64_t output) {
  return output / 8 * 8 + output % 8 / 2 + output % 2 * 4;
}

}  // namespace

// Two spare words let `unpack` load 8 bytes at any field.
fetched_fields::fetched_fields(int outputs, std::size_t stride_bytes, int bits)
    : words_(divide_up(outputs * stride_bytes, word_bytes) + 2),
      stride_bytes_(stride_bytes),
      bits_(bits) {}

template <class Field>
void fetched_fields::unpack(int output, std::span<Field> into) const {
  const std::byte* bytes = std::as_bytes(std::span(words_)).data() + output * stride_bytes_;
  const std::size_t bits = bits_;
  if (bits == 8 * sizeof(Field)) {
    std::memcpy(into.data(), bytes, into.size_bytes());
    return;
  }
  std::size_t index = 0;
  for (; bits == 4 && index + 2 <= into.size(); index += 2) {
    const auto pair = std::to_integer<Field>(bytes[index / 2]);
    into[index] = pair & 0xfU;
    into[index + 1] = pair >> 4U;
  }
  for (; index < into.size(); ++index) {
    std::uint64_t window = 0;
    std::memcpy(&window, bytes + index * bits / 8, sizeof window);
    into[index] = static_cast<Field>((window >> (index * bits % 8)) & (~0U >> (word_bits - bits)));
  }
}

template void fetched_fields::unpack(int, std::span<std::uint8_t>) const;
template void fetched_fields::unpack(int, std::span<std::uint32_t>) const;

packed_fields::packed_fields(raw_tensor tensor, field_layout layout, int bits, std::int64_t outputs,
                             int fields)
    : tensor_(std::move(tensor)),
      layout_(layout),
      bits_(bits),
      fields_(fields),
      row_bytes_(bytes_of(fields, bits, layout == field_layout::rows ? 8 : word_bits)) {
  const auto hold_columns = [&](std::int64_t rows, int field_bits) {
    columns_ = std::make_shared<column_strips>(field_grid{tensor_.source, tensor_.offset_bytes,
                                                          bytes_of(outputs, field_bits, 8), rows,
                                                          outputs, field_bits});
  };
  if (layout == field_layout::word_columns) {
    hold_columns(static_cast<std::int64_t>(row_bytes_ / word_bytes), word_bits);
  } else if (layout == field_layout::columns || layout == field_layout::awq_columns) {
    hold_columns(fields, bits);
  }
}

fetched_fields packed_fields::fetch(std::int64_t first_output, int count) const {
  if (layout_ == field_layout::rows || layout_ == field_layout::word_rows) {
    fetched_fields fetched(count, row_bytes_, bits_);
    tensor_.source->read(tensor_.offset_bytes + first_output * row_bytes_,
                         std::as_writable_bytes(fetched.words()).first(count * row_bytes_));
    return fetched;
  }
  const bool stays_packed = layout_ == field_layout::word_columns;
  const std::size_t words = stays_packed ? row_bytes_ / word_bytes : fields_;
  fetched_fields fetched(count, words * word_bytes, stays_packed ? bits_ : word_bits);
  for (int index = 0; index < count; ++index) {
    const std::int64_t output = first_output + index;
    const auto into = fetched.words().subspan(index * words, words);
    if (layout_ == field_layout::stacked_columns) {
      read_stacked_column(output, into);
    } else {
      columns_->read(layout_ == field_layout::awq_columns ? awq_place(output) : output, into);
    }
  }
  return fetched;
}

void packed_fields::read_stacked_column(std::int64_t output, std::span<std::uint32_t> into) const {
  const std::int64_t shift = output * bits_ % word_bits;
  const bool straddles = shift + bits_ > word_bits;
  std::vector<std::uint32_t> words(2 * into.size());
  tensor_.source->read(
      tensor_.offset_bytes + output * bits_ / word_bits * into.size_bytes(),
      std::as_writable_bytes(std::span(words)).first((straddles ? 2 : 1) * into.size_bytes()));
  for (std::size_t field = 0; field < into.size(); ++field) {
    const std::uint64_t both = words[field] | std::uint64_t{words[into.size() + field]}
                                                  << word_bits;
    into[field] = (both >> shift) & ((1U << bits_) - 1);
  }
}

}  // namespace troupe
