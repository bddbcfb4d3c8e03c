#pragma once

// The functions of gpu/kernels/ptx.cuh, which says what each does.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <source_location>

#include "base/number_type.hpp"
#include "tests/emulator/device/intrinsics.hpp"
#include "tests/emulator/device/traffic_meter.hpp"

namespace troupe::gpu::ptx {

inline std::byte* shared_memory() {
  return emulator::shared_bytes().data();
}

inline void copy_async(void* shared, const void* global, bool is_present,
                       std::source_location where = std::source_location::current()) {
  if (emulator::active_meter != nullptr) {
    emulator::active_meter->note_copy(shared, is_present ? global : nullptr, where);
  }
  emulator::start_copy(shared, global, is_present);
}

inline void copy_async_if(bool is_wanted, void* shared, const void* global,
                          std::source_location where = std::source_location::current()) {
  if (is_wanted) {
    copy_async(shared, global, true, where);
  } else if (emulator::active_meter != nullptr) {
    emulator::active_meter->note_copy(nullptr, nullptr, where);
  }
}

inline void commit_copies() {
  emulator::commit_copies();
}

template <int Pending>
void wait_for_copies() {
  emulator::finish_copies(Pending);
}

inline void load_matrices(std::uint32_t (&pairs)[4], const void* shared_row) {
  emulator::load_matrices(pairs, shared_row, false);
}

inline void load_matrices_transposed(std::uint32_t (&pairs)[4], const void* shared_row) {
  emulator::load_matrices(pairs, shared_row, true);
}

template <number_type Type>
void multiply_add(float (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                  std::uint32_t b1) {
  static_assert(Type != number_type::f32);
  emulator::multiply_add(Type, sums, a, b0, b1);
}

template <number_type Type>
std::uint32_t pack(float low, float high) {
  static_assert(Type != number_type::f32);
  const auto narrow = Type == number_type::f16 ? to_f16 : to_bf16;
  return narrow(low) | static_cast<std::uint32_t>(narrow(high)) << 16;
}

template <number_type Type>
std::uint32_t multiply_add_pairs(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  static_assert(Type != number_type::f32);
  return emulator::multiply_add_pairs(Type, a, b, c);
}

inline std::uint32_t permute_bytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks) {
  return emulator::permute_bytes(low, high, picks);
}

inline float widen_f16(std::uint16_t bits) {
  return from_f16(bits);
}

inline float exp2(float exponent) {
  const float power = std::exp2(exponent);
  return power < std::numeric_limits<float>::min() ? 0 : power;
}

}  // namespace troupe::gpu::ptx
