#pragma once

// How a quantized matrix lies on the device. A *strip* is 16 stored rows, the height of a
// tensor-core tile, and a *slice* is 128 of its columns. Each lane of a warp has 32 of them in two
// rows, and takes them in two *turns*. A strip holds, one after the other:
//
//   codes    turn by turn, in planes of 8, 4, 2 or 1 bits, with the lanes' parts side by side
//   numbers  for each group or span, 16 scales and then any 16 free offsets
//   steps    for each group, any 16 steps of scales and then any 16 of offsets
//   units    16 powers of two, in f32; see `units_start`
//
// Every piece is a multiple of 16 bytes. Padding is zero.

#include <cstdint>

#include "base/quantization.hpp"

namespace troupe::gpu {

constexpr int strip_rows = 16;
constexpr int slice_columns = 128;
constexpr int lane_columns = 32;
constexpr int turn_columns = least_group;  ///< Of a lane.
constexpr int slice_turns = lane_columns / turn_columns;

/// A strip of any format then fits one buffer of the uploader.
constexpr int max_packed_inputs = 81'920;

/// Brings together the factors of the two rows that a lane has.
constexpr int factor_place(int row) {
  return row % 8 * 2 + row / 8;
}

/// Where a lane's code number `position` belongs in the slice, and the reverse. Half of the lanes
/// swap their halves, so that the inputs which eight lanes read at once lie in different banks.
constexpr int swap_halves(int position) {
  return position ^ (position >> 6 << 4);
}

struct plane {
  int width;
  int first_bit;
};

/// A code is cut into the powers of two that its bits add up to, with its lowest bits in the
/// widest.
template <class Action>
constexpr void for_each_plane(int bits, Action action) {
  int first_bit = 0;
  for (int width = 8; width > 0; width /= 2) {
    if ((bits & width) != 0) {
      action(plane{width, first_bit});
      first_bit += width;
    }
  }
}

constexpr int plane_bytes(int width) {
  return width * strip_rows * slice_columns / slice_turns / 8;
}

/// A lane has as many words of a plane as that has bits, and loads up to four at once.
constexpr int word_start(int width, int lane, int word) {
  return 4 * (width < 4 ? width * lane + word : 128 * (word / 4) + 4 * lane + word % 4);
}

/// The lowest bits of each of four bytes.
constexpr std::uint32_t byte_masks(int width) {
  return ((1U << width) - 1) * 0x01010101U;
}

struct code_place {
  int byte;
  int shift;
};

/// Within a slice of codes of so many `bits`. Four columns in a row have the four bytes of a word
/// and one shift, so a shift and a mask unpack them all.
constexpr code_place place_of_code(int bits, plane of, int row, int column) {
  const int position = swap_halves(column) % lane_columns;
  const int bit = (row / 8 * 4 + position % turn_columns / 4) * of.width;
  const int lane = row % 8 * 4 + column / lane_columns;
  return {plane_bytes(position / turn_columns * bits + of.first_bit) +
              word_start(of.width, lane, bit / 8) + position % 4,
          bit % 8};
}

/// Sizes and starts are in bytes.
struct strip_layout {
  constexpr strip_layout() = default;

  constexpr strip_layout(const quantization& of, int inputs)
      : format(of),
        slices(divide_up(inputs, slice_columns)),
        group_inverse(static_cast<std::uint32_t>(
            divide_up(std::uint64_t{1} << 32, static_cast<std::uint64_t>(of.group)))),
        number_bytes(strip_rows * static_cast<int>(size_of(of.scale_type)) *
                     (of.scales(1) + of.free_offsets(1))),
        step_bytes(strip_rows * (of.scale_steps(1) + of.offset_steps(1))),
        slice_code_bytes(slice_turns * plane_bytes(of.bits)) {
    const bool straddles = of.group > slice_columns && of.group % slice_columns != 0;
    const int slice_groups = straddles ? 2 : divide_up(slice_columns, of.group);
    slice_number_bytes = number_bytes * (of.has_spans ? 1 : slice_groups);
    slice_step_bytes = step_bytes * slice_groups;
    slice_bytes = slice_code_bytes + slice_number_bytes + slice_step_bytes;
    numbers_start = slices * slice_code_bytes;
    steps_start = numbers_of((slices - 1) * slice_columns) + slice_number_bytes;
    units_start = steps_of((slices - 1) * slice_columns) + slice_step_bytes;
    size_bytes = units_start + strip_rows * static_cast<int>(sizeof(float));
  }

  /// Spares kernels a division. It is exact where a group can begin.
  constexpr int group_of(int column) const {
    const std::uint64_t aligned = static_cast<std::uint32_t>(column) / least_group * least_group;
    return static_cast<int>(aligned * group_inverse >> 32);
  }

  // Where the factors of a column begin.

  constexpr int numbers_of(int column) const {
    static_assert(span_inputs == 1 << 8);
    return numbers_start + number_bytes * (format.has_spans ? column >> 8 : group_of(column));
  }
  constexpr int steps_of(int column) const { return steps_start + step_bytes * group_of(column); }

  quantization format;
  int slices = 0;
  std::uint32_t group_inverse = 0;
  int number_bytes = 0;  ///< Of a group or span.
  int step_bytes = 0;    ///< Of a group.
  int slice_code_bytes = 0;
  int slice_number_bytes = 0;
  int slice_step_bytes = 0;
  /// All that a slice needs: its codes, and the factors from those of its first column on.
  int slice_bytes = 0;
  int numbers_start = 0;
  int steps_start = 0;
  /// In f16, a row's weights are counted in its unit, which puts the largest near the top of f16's
  /// range however large or small its scales are.
  int units_start = 0;
  int size_bytes = 0;
};

}  // namespace troupe::gpu
