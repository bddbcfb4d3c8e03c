#include <cstring>

#include "tests/emulator/device/guarded_memory.hpp"
#include "tests/emulator/device/kernel_thread.hpp"
#include "tests/emulator/device/tile_product.hpp"
#include "tests/emulator/device/traffic_meter.hpp"

// A register holds two neighbours of an 8 x 8 matrix: lane 4 * group + member has those at
// 2 * member and 2 * member + 1 in the row, or column, `group`.

namespace troupe::emulator {

namespace {

constexpr int side = 8;
constexpr std::size_t row_bytes = 16;

struct load_operands {
  std::uint32_t (&pairs)[4];
  const void* row;
};

struct product_operands {
  float (&sums)[4];
  const std::uint32_t (&a)[4];
  std::uint32_t b[2];
};

template <bool IsTransposed>
void perform_load(const lane_operands& lanes) {
  if (active_meter != nullptr) {
    lane_pieces starts;
    for (int lane = 0; lane < warp_size; ++lane) {
      starts[lane] = static_cast<load_operands*>(lanes[lane])->row;
    }
    active_meter->count_matrices(starts);
  }
  std::uint16_t rows[warp_size][side];
  for (int lane = 0; lane < warp_size; ++lane) {
    std::memcpy(rows[lane], static_cast<load_operands*>(lanes[lane])->row, row_bytes);
  }
  for (int lane = 0; lane < warp_size; ++lane) {
    const int group = lane / 4;
    const int along = lane % 4 * 2;
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto at = [&](int index) -> std::uint32_t {
        return IsTransposed ? rows[side * matrix + index][group]
                            : rows[side * matrix + group][index];
      };
      static_cast<load_operands*>(lanes[lane])->pairs[matrix] = at(along) | at(along + 1) << 16;
    }
  }
}

template <number_type Type>
void perform_product(const lane_operands& lanes) {
  const widening_table& values = values_of(Type);
  left_tile left;
  right_tile right;
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto& mine = *static_cast<product_operands*>(lanes[lane]);
    const int group = lane / 4;
    const int along = lane % 4 * 2;
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      left[group + i % 2 * side][along + i / 2 * side] = values[mine.a[i] & 0xffff];
      left[group + i % 2 * side][along + i / 2 * side + 1] = values[mine.a[i] >> 16];
    }
    for (int i = 0; i < 2; ++i) {
      right[along + i * side][group] = values[mine.b[i] & 0xffff];
      right[along + i * side + 1][group] = values[mine.b[i] >> 16];
    }
  }
  sum_tile parts{};
  add_product(parts, left, right);
  for (int lane = 0; lane < warp_size; ++lane) {
    auto& sums = static_cast<product_operands*>(lanes[lane])->sums;
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      sums[i] += parts[lane / 4 + i / 2 * side][lane % 4 * 2 + i % 2];
    }
  }
}

constexpr warp_operation loading{"ldmatrix", true, perform_load<false>};
constexpr warp_operation loading_transposed{"ldmatrix.trans", true, perform_load<true>};
constexpr warp_operation multiplying_f16{"mma.f16", true, perform_product<number_type::f16>};
constexpr warp_operation multiplying_bf16{"mma.bf16", true, perform_product<number_type::bf16>};

}  // namespace

void load_matrices(std::uint32_t (&pairs)[4], const void* shared_row, bool is_transposed) {
  require_of_thread(is_aligned(shared_row, row_bytes), cudaErrorMisalignedAddress,
                    "ldmatrix needs rows aligned to 16 bytes");
  require_of_thread(contains(shared_bytes(), shared_row, row_bytes), cudaErrorIllegalAddress,
                    "ldmatrix reads outside the shared memory");
  load_operands mine{pairs, shared_row};
  meet_warp(is_transposed ? loading_transposed : loading, &mine);
}

void multiply_add(number_type type, float (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                  std::uint32_t b1) {
  product_operands mine{sums, a, {b0, b1}};
  meet_warp(type == number_type::f16 ? multiplying_f16 : multiplying_bf16, &mine);
}

}  // namespace troupe::emulator
