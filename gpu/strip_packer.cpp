#include "gpu/strip_packer.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/quantized_rows.hpp"
#include "gpu/kernels/product.hpp"

namespace troupe::gpu {

static_assert(strip_rows == 2 * gate_group);

strip_packer::strip_packer(const matrix_source& source, const strip_layout& layout)
    : source_(source), reader_(source), layout_(layout) {
  for (int code = 0; code < 1 << layout.format.bits; ++code) {
    largest_level_ =
        std::max(largest_level_, std::abs(layout.format.level(static_cast<std::uint8_t>(code))));
  }
}

void strip_packer::pack(int first_strip, int count, std::byte* into) const {
  std::memset(into, 0, static_cast<std::size_t>(count) * layout_.size_bytes);
  // All gates are read at once, and then all values, since a read may cost much beside its rows.
  const int outputs = source_.gated ? gate_group : strip_rows;
  const int first = first_strip * outputs;
  quantized_rows rows;
  for (int half = 0; half * outputs < strip_rows; ++half) {
    reader_.read_quantized(half * source_.outputs() + first,
                           std::min(count * outputs, source_.outputs() - first), rows);
    for (int i = 0; i < rows.rows(); ++i) {
      pack_row(rows, i, into + i / outputs * layout_.size_bytes, half * outputs + i % outputs);
    }
  }
}

void strip_packer::pack_row(const quantized_rows& rows, int index, std::byte* strip,
                            int row) const {
  const quantized_rows::row_to_read parts = rows.row(index);
  const int place = factor_place(row);
  const auto pack_numbers = [&](std::span<const float> numbers, int first) {
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      store_number(layout_.format.scale_type,
                   strip + layout_.numbers_start + i * layout_.number_bytes, first + place,
                   numbers[i]);
    }
  };
  const auto pack_steps = [&](std::span<const std::int8_t> steps, int first) {
    for (std::size_t i = 0; i < steps.size(); ++i) {
      strip[layout_.steps_start + i * layout_.step_bytes + first + place] =
          static_cast<std::byte>(steps[i]);
    }
  };
  pack_codes(parts.codes, strip, row);
  pack_numbers(parts.scales, 0);
  pack_numbers(parts.offsets, strip_rows);
  pack_steps(parts.scale_steps, 0);
  pack_steps(parts.offset_steps, layout_.format.has_spans ? strip_rows : 0);
  store_number(number_type::f32, strip + layout_.units_start, place, unit_of(rows, index));
}

void strip_packer::pack_codes(std::span<const std::uint8_t> codes, std::byte* strip,
                              int row) const {
  std::vector<std::uint32_t> fours(divide_up(codes.size(), sizeof(std::uint32_t)));
  std::memcpy(fours.data(), codes.data(), codes.size());
  constexpr int slice_fours = slice_columns / 4;
  for_each_plane(layout_.format.bits, [&](plane of) {
    for (int in_slice = 0; in_slice < slice_fours; ++in_slice) {
      const code_place place = place_of_code(layout_.format.bits, of, row, 4 * in_slice);
      int byte = place.byte;
      for (std::size_t i = in_slice; i < fours.size(); i += slice_fours) {
        std::uint32_t word = 0;
        std::memcpy(&word, strip + byte, sizeof word);
        word |= (fours[i] >> of.first_bit & byte_masks(of.width)) << place.shift;
        std::memcpy(strip + byte, &word, sizeof word);
        byte += layout_.slice_code_bytes;
      }
    }
  });
}

float strip_packer::unit_of(const quantized_rows& rows, int index) const {
  float largest = 0;
  for (int group = 0; group < layout_.format.groups(rows.inputs()); ++group) {
    largest = std::max(largest, largest_level_ * std::abs(rows.scale(index, group)) +
                                    std::abs(rows.offset(index, group)));
  }
  // No weight reaches 2^15 units, and the unit's inverse is a normal number too.
  return std::ldexp(1.0F, std::ilogb(std::clamp(largest, 0x1p-100F, 0x1p127F)) - 14);
}

}  // namespace troupe::gpu
