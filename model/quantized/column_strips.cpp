#include "model/quantized/column_strips.hpp"

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/assert.hpp"

namespace troupe {
namespace {

constexpr std::int64_t word_bits = 32;
/// Each row of a strip takes a system call, and a strip of 16,384 rows takes 8 MiB.
constexpr std::int64_t strip_bits = 8 * 512;
/// So many words fill a cache line.
constexpr std::int64_t rows_at_once = 16;

}  // namespace

column_strips::column_strips(field_grid grid)
    : grid_(std::move(grid)),
      strip_columns_(round_up(strip_bits / grid_.bits, word_bits)),
      strips_(divide_up(grid_.columns, strip_columns_)) {}

void column_strips::read(std::int64_t column, std::span<std::uint32_t> into) const {
  TROUPE_ASSERT(column < grid_.columns && std::ssize(into) == grid_.rows);
  const auto held = take(column / strip_columns_);
  const std::int64_t first_bit = column % strip_columns_ * grid_.bits;
  const std::int64_t shift = first_bit % word_bits;
  const std::uint32_t mask = ~0U >> (word_bits - grid_.bits);
  const std::uint32_t* low = held->data() + first_bit / word_bits * grid_.rows;
  std::transform(low, low + grid_.rows, into.begin(),
                 [=](std::uint32_t word) { return (word >> shift) & mask; });
  if (shift + grid_.bits > word_bits) {
    for (std::int64_t row = 0; row < grid_.rows; ++row) {
      into[row] |= (low[grid_.rows + row] << (word_bits - shift)) & mask;
    }
  }
}

std::shared_ptr<const column_strips::words> column_strips::take(std::int64_t index) const {
  const std::int64_t first = index * strip_columns_;
  const std::int64_t columns = std::min(strip_columns_, grid_.columns - first);
  strip& wanted = strips_[index];
  const std::lock_guard lock(wanted.mutex);
  if (wanted.held == nullptr) {
    wanted.held = std::make_shared<const words>(read_strip(first, columns));
  }
  return ++wanted.columns_given % columns == 0 ? std::exchange(wanted.held, nullptr) : wanted.held;
}

column_strips::words column_strips::read_strip(std::int64_t first_column,
                                               std::int64_t columns) const {
  const std::int64_t row_words = divide_up(columns * grid_.bits, word_bits);
  const auto row_bytes = divide_up<std::uint64_t>(columns * grid_.bits, 8);
  const bool is_contiguous = row_bytes == grid_.stride_bytes && row_bytes % 4 == 0;
  const std::uint64_t start = grid_.offset_bytes + first_column * grid_.bits / 8;
  words turned(row_words * grid_.rows);
  words stored(row_words * rows_at_once);
  for (std::int64_t first = 0; first < grid_.rows; first += rows_at_once) {
    const std::int64_t rows = std::min(rows_at_once, grid_.rows - first);
    const std::int64_t rows_per_read = is_contiguous ? rows : 1;
    for (std::int64_t row = 0; row < rows; row += rows_per_read) {
      const auto into = std::as_writable_bytes(std::span(stored).subspan(row * row_words));
      grid_.source->read(start + (first + row) * grid_.stride_bytes,
                         into.first(rows_per_read * row_bytes));
    }
    for (std::int64_t word = 0; word < row_words; ++word) {
      for (std::int64_t row = 0; row < rows; ++row) {
        turned[word * grid_.rows + first + row] = stored[row * row_words + word];
      }
    }
  }
  return turned;
}

}  // namespace troupe
