#pragma once

// All that the kernels use beyond CUDA C++. The emulator defines the same functions for the CPU.

#include <cstddef>
#include <cstdint>

#include "base/number_type.hpp"

#ifndef TROUPE_EMULATED

namespace troupe::gpu::ptx {

/// The bytes that the launch asked for, aligned to 128. Kernels have no other shared memory.
__device__ inline std::byte* shared_memory() {
  extern __shared__ __align__(128) std::byte block_memory[];
  return block_memory;
}

__device__ inline std::uint32_t shared_address(const void* shared) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(shared));
}

/// Starts a copy of 16 aligned bytes. If they are not present, it reads nothing and gives zeros.
__device__ inline void copy_async(void* shared, const void* global, bool is_present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
               "l"(__cvta_generic_to_global(global)), "r"(is_present ? 16 : 0)
               : "memory");
}

/// Does nothing at all unless it is wanted. The compiler then shares the addresses of many copies,
/// which it would work out anew in each branch.
__device__ inline void copy_async_if(bool is_wanted, void* shared, const void* global) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.b32 wanted, %2, 0;"
      " @wanted cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(shared_address(shared)),
      "l"(__cvta_generic_to_global(global)), "r"(is_wanted ? 1 : 0)
      : "memory");
}

/// Closes a group of this thread's copies. It may be empty.
__device__ inline void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Waits for all but this thread's latest `Pending` groups. Other threads need a barrier on top.
template <int Pending>
__device__ inline void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// Loads four 8 x 8 matrices of 16-bit numbers. Lane 8 * m + r points at row r of matrix m, and
/// lane 4 * r + c gets the numbers 2 * c and 2 * c + 1 of each one's row r.
__device__ inline void load_matrices(std::uint32_t (&pairs)[4], const void* shared_row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
               : "r"(shared_address(shared_row))
               : "memory");
}

__device__ inline void load_matrices_transposed(std::uint32_t (&pairs)[4], const void* shared_row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
               : "r"(shared_address(shared_row))
               : "memory");
}

/// Adds the product of a 16 x 16 matrix and a 16 x 8 one to the warp's 16 x 8 sums.
template <number_type Type>
__device__ inline void multiply_add(float (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                                    std::uint32_t b1) {
  if constexpr (Type == number_type::f16) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
}

/// Rounds both to the nearest 16-bit number.
template <number_type Type>
__device__ inline std::uint32_t pack(float low, float high) {
  std::uint32_t pair = 0;
  if constexpr (Type == number_type::f16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

/// a * b + c in each half of the words, rounded once. Subnormal numbers count.
template <number_type Type>
__device__ inline std::uint32_t multiply_add_pairs(std::uint32_t a, std::uint32_t b,
                                                   std::uint32_t c) {
  std::uint32_t pair = 0;
  if constexpr (Type == number_type::f16) {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  }
  return pair;
}

/// Each of the four lowest nibbles of `picks` names one of the eight bytes. From 8 on, it names
/// that byte's sign instead.
__device__ inline std::uint32_t permute_bytes(std::uint32_t low, std::uint32_t high,
                                              std::uint32_t picks) {
  std::uint32_t bytes = 0;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(picks));
  return bytes;
}

__device__ inline float widen_f16(std::uint16_t bits) {
  float value = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

/// Within 2 ulp, and exact at 0. Results below the normal range are 0.
__device__ inline float exp2(float exponent) {
  float power = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

}  // namespace troupe::gpu::ptx

#endif
