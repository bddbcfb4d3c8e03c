#include "cpu/panel_encoder.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.hpp"

namespace troupe {

std::size_t coded_panel_bytes(const quantization& format, int inputs, int lanes) {
  return format.row_bytes(round_up(inputs, block_inputs)) * 2 * lanes;
}

panel_encoder::panel_encoder(const kernel_set& kernels, const quantization& format, int inputs)
    : kernels_(&kernels),
      format_(format),
      padded_inputs_(round_up(inputs, block_inputs)),
      columns_(2 * kernels.lanes),
      padded_codes_(columns_.size() * padded_inputs_),
      steps_(padded_codes_.size() / sizeof(std::uint64_t)) {}

void panel_encoder::encode(std::byte* panel, const matrix_reader& reader,
                           std::array<row_range, 2> rows) {
  read_rows(reader, rows);
  transpose_codes();
  next_ = panel;
  for (int block = 0, group = 0; block * block_inputs < padded_inputs_; ++block) {
    format_.levels == level_kind::fp8 ? write_fp8(block) : write_codes(block);
    for (; group < format_.groups((block + 1) * block_inputs); ++group) {
      write_factors(group);
    }
  }
}

void panel_encoder::read_rows(const matrix_reader& reader, std::array<row_range, 2> rows) {
  // One read of the file serves both vectors, unless one holds the gates of the other.
  if (rows[0].count == kernels_->lanes && rows[0].end() == rows[1].first) {
    rows[0].count += std::exchange(rows[1].count, 0);
  }
  std::ranges::fill(columns_, row_parts{});
  for (int vector = 0; vector < 2 && rows[vector].count > 0; ++vector) {
    reader.read_quantized(rows[vector].first, rows[vector].count, read_[vector]);
    for (int row = 0; row < rows[vector].count; ++row) {
      columns_[vector * kernels_->lanes + row] = read_[vector].row(row);
    }
  }
}

/// Codes that pad the panel may be any, since their scales or their inputs are 0.
void panel_encoder::transpose_codes() {
  std::vector<const std::byte*> rows;
  rows.reserve(columns_.size());
  for (const row_parts& column : columns_) {
    std::uint8_t* codes = column.codes.data();
    if (std::ssize(column.codes) < padded_inputs_) {
      codes = &padded_codes_[rows.size() * padded_inputs_];
      std::ranges::copy(column.codes, codes);
    }
    rows.push_back(reinterpret_cast<const std::byte*>(codes));
  }
  // A step's four codes move as an f32 does.
  kernels_->f32_product.pack_panel(reinterpret_cast<std::byte*>(steps_.data()), rows.data(),
                                   padded_inputs_ / step_inputs);
}

void panel_encoder::write_codes(int block) {
  const std::size_t step_size = columns_.size() * step_inputs / sizeof(std::uint64_t);
  const std::uint64_t* steps = &steps_[step_size * block_steps * block];
  std::byte* to = next_;
  next_ += format_.bits * columns_.size() * step_inputs;
  if (format_.bits == 8) {
    std::memcpy(to, steps, next_ - to);
    return;
  }
  for (int lower_bits = 0; const int width : {4, 2, 1}) {
    if ((format_.bits & width) == 0) {
      continue;
    }
    const std::uint64_t mask = ((1U << width) - 1) * std::uint64_t{0x0101010101010101};
    for (int step = 0; step < block_steps; step += 8 / width) {
      for (std::size_t place = 0; place < step_size; ++place, to += sizeof(std::uint64_t)) {
        std::uint64_t shared = 0;
        const std::uint64_t* from = steps + step * step_size + place;
        for (int shift = 0; shift < 8; shift += width, from += step_size) {
          shared |= ((*from >> lower_bits) & mask) << shift;
        }
        std::memcpy(to, &shared, sizeof(shared));
      }
    }
    lower_bits += width;
  }
}

void panel_encoder::write_fp8(int block) {
  const std::size_t width = columns_.size();
  const auto* from =
      reinterpret_cast<const std::byte*>(steps_.data()) + width * block_inputs * block;
  std::byte* to = std::exchange(next_, next_ + width * block_inputs);
  for (int step = 0; step < block_steps; ++step, to += width * step_inputs) {
    for (std::size_t column = 0; column < width; ++column) {
#pragma GCC unroll 4
      for (int input = 0; input < step_inputs; ++input) {
        to[input * width + column] = *from++;
      }
    }
  }
}

void panel_encoder::write_factors(int group) {
  const bool is_free = format_.offsets == offset_kind::free;
  if (!format_.has_spans || group * format_.group % span_inputs == 0) {
    const int index = format_.has_spans ? group * format_.group / span_inputs : group;
    write_numbers(&row_parts::scales, index);
    if (is_free) {
      write_numbers(&row_parts::offsets, index);
    }
  }
  if (format_.has_spans) {
    write_steps(&row_parts::scale_steps, group);
  }
  if (is_free ? format_.has_spans : format_.offsets == offset_kind::zero_points) {
    write_steps(&row_parts::offset_steps, group);
  }
}

void panel_encoder::write_numbers(std::span<float> row_parts::* part, int index) {
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    if (const std::span<float> numbers = columns_[column].*part; index < std::ssize(numbers)) {
      store_number(format_.scale_type, next_, column, numbers[index]);
    }
  }
  next_ += columns_.size() * size_of(format_.scale_type);
}

void panel_encoder::write_steps(std::span<std::int8_t> row_parts::* part, int index) {
  for (const row_parts& column : columns_) {
    const std::span<std::int8_t> steps = column.*part;
    *next_++ = static_cast<std::byte>(index < std::ssize(steps) ? steps[index] : 0);
  }
}

}  // namespace troupe
