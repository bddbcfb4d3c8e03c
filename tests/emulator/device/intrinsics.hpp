#pragma once

// What a kernel's thread can ask of the emulated device.

#include <vector_types.h>

#include <cstddef>
#include <cstdint>
#include <source_location>
#include <span>

#include "base/number_type.hpp"

namespace troupe::emulator {

constexpr int warp_size = 32;
constexpr unsigned all_lanes = 0xffffffff;

struct thread_position {
  uint3 thread;
  uint3 block;
  dim3 block_size;
  dim3 grid_size;
};

/// That of the running thread.
extern thread_position position;

std::span<std::byte> shared_bytes();

/// Waits for the block's threads that have not ended, and tells whether any voted yes.
bool meet_block(bool vote, std::source_location where);

enum class shuffle_mode { index, flip, up, down };

// These wait for the warp's lanes that have not ended.
void sync_warp(unsigned mask);
unsigned ballot(unsigned mask, bool vote);
std::uint64_t shuffle_bits(unsigned mask, std::uint64_t bits, shuffle_mode mode, int operand,
                           int width);

// These need all 32 lanes.
void load_matrices(std::uint32_t (&pairs)[4], const void* shared_row, bool is_transposed);
void multiply_add(number_type type, float (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                  std::uint32_t b1);

// These concern one thread.
std::uint32_t multiply_add_pairs(number_type type, std::uint32_t a, std::uint32_t b,
                                 std::uint32_t c);
std::uint32_t permute_bytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks);

/// Poisons the destination at once and fills it only at the wait: the worst that a device may do.
void start_copy(void* shared, const void* global, bool is_present);
void commit_copies();
void finish_copies(int pending_groups);

}  // namespace troupe::emulator
