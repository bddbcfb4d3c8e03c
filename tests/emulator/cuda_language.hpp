#pragma once

// CUDA C++ for a host compiler. Every emulated .cu file includes this first.

#include <cuda_runtime.h>  // Outside nvcc, it defines __global__ and its kin as nothing.
#include <math.h>

#include <bit>
#include <cstdint>
#include <source_location>
#include <type_traits>

#include "tests/emulator/device/intrinsics.hpp"
#include "tests/emulator/ptx.hpp"
#include "tests/emulator/runtime/launch.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.

#define __launch_bounds__(...)
// NVIDIA's template drops the size of the arguments, which a launch that runs later has to copy.
#define cudaLaunchKernelEx troupe::emulator::launch_with_job
// Newer C libraries have a function of this name, and older ones do not.
#define rsqrtf troupe::emulator::reciprocal_root

inline const uint3& threadIdx = troupe::emulator::position.thread;
inline const uint3& blockIdx = troupe::emulator::position.block;
inline const dim3& blockDim = troupe::emulator::position.block_size;
inline const dim3& gridDim = troupe::emulator::position.grid_size;

namespace troupe::emulator {

template <class Job>
cudaError_t launch_with_job(const cudaLaunchConfig_t* config, void (*kernel)(Job),
                            const std::type_identity_t<Job>& job) {
  static_assert(std::is_trivially_copyable_v<Job>, "a kernel gets its argument as bytes");
  static_assert(sizeof(Job) <= 32764, "a kernel's argument has at most 32,764 bytes");
  return launch_kernel(*config, reinterpret_cast<const void*>(kernel), [=] { kernel(job); });
}

inline float reciprocal_root(float value) {
  return 1 / sqrtf(value);
}

template <class Value>
concept register_sized = std::is_arithmetic_v<Value> && (sizeof(Value) == 4 || sizeof(Value) == 8);

template <class Value>
concept atomic_integer = std::is_same_v<Value, int> || std::is_same_v<Value, unsigned> ||
                         std::is_same_v<Value, unsigned long long>;

template <register_sized Value>
Value shuffle(unsigned mask, Value value, shuffle_mode mode, int operand, int width) {
  using bits = std::conditional_t<sizeof(Value) == 4, std::uint32_t, std::uint64_t>;
  const std::uint64_t got = shuffle_bits(mask, std::bit_cast<bits>(value), mode, operand, width);
  return std::bit_cast<Value>(static_cast<bits>(got));
}

}  // namespace troupe::emulator

inline void __syncthreads(std::source_location where = std::source_location::current()) {
  troupe::emulator::meet_block(false, where);
}

inline int __syncthreads_or(int vote,
                            std::source_location where = std::source_location::current()) {
  return troupe::emulator::meet_block(vote != 0, where);
}

inline void __syncwarp(unsigned mask = troupe::emulator::all_lanes) {
  troupe::emulator::sync_warp(mask);
}

/// One thread runs at a time, so every write is seen at once, and every update is atomic.
inline void __threadfence() {}

template <class Value>
Value __shfl_sync(unsigned mask, Value value, int lane, int width = 32) {
  return shuffle(mask, value, troupe::emulator::shuffle_mode::index, lane, width);
}

template <class Value>
Value __shfl_xor_sync(unsigned mask, Value value, int flipped, int width = 32) {
  return shuffle(mask, value, troupe::emulator::shuffle_mode::flip, flipped, width);
}

template <class Value>
Value __shfl_up_sync(unsigned mask, Value value, unsigned distance, int width = 32) {
  return shuffle(mask, value, troupe::emulator::shuffle_mode::up, distance, width);
}

template <class Value>
Value __shfl_down_sync(unsigned mask, Value value, unsigned distance, int width = 32) {
  return shuffle(mask, value, troupe::emulator::shuffle_mode::down, distance, width);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  return troupe::emulator::ballot(mask, vote != 0);
}

inline int __any_sync(unsigned mask, int vote) {
  return __ballot_sync(mask, vote) != 0;
}

inline int __popc(unsigned bits) {
  return std::popcount(bits);
}

inline unsigned __float_as_uint(float value) {
  return std::bit_cast<unsigned>(value);
}

inline float __uint_as_float(unsigned bits) {
  return std::bit_cast<float>(bits);
}

inline float __fdividef(float dividend, float divisor) {
  return dividend / divisor;
}

template <class Value>
Value __ldg(const Value* address) {
  return *address;
}

template <class Value>
Value __ldcg(const Value* address) {
  return *address;
}

template <class A, class B, class Common = decltype(A{} + B{})>
Common min(A a, B b) {
  if constexpr (std::is_floating_point_v<Common>) {
    return fmin(Common(a), Common(b));
  } else {
    return Common(a) < Common(b) ? a : b;
  }
}

template <class A, class B, class Common = decltype(A{} + B{})>
Common max(A a, B b) {
  if constexpr (std::is_floating_point_v<Common>) {
    return fmax(Common(a), Common(b));
  } else {
    return Common(a) < Common(b) ? b : a;
  }
}

template <class Value>
  requires troupe::emulator::atomic_integer<Value> || std::is_same_v<Value, float>
Value atomicExch(Value* address, std::type_identity_t<Value> value) {
  const Value old = *address;
  *address = value;
  return old;
}

/// There is none for floats, whose sum would depend on the order of arrival.
template <troupe::emulator::atomic_integer Value>
Value atomicAdd(Value* address, std::type_identity_t<Value> value) {
  using wrapping = std::make_unsigned_t<Value>;
  return atomicExch(address, static_cast<wrapping>(*address) + static_cast<wrapping>(value));
}

template <troupe::emulator::atomic_integer Value>
Value atomicMax(Value* address, std::type_identity_t<Value> value) {
  return atomicExch(address, max(*address, value));
}

// NOLINTEND(readability-identifier-naming)
