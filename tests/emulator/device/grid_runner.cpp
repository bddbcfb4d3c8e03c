#include "tests/emulator/device/grid_runner.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <string>

#include "tests/emulator/device/fault.hpp"
#include "tests/emulator/device/kernel_thread.hpp"
#include "tests/emulator/device/traffic_meter.hpp"

namespace troupe::emulator {

thread_position position;

namespace {

/// The lanes that have not ended, in the order in which they run.
using warp = std::vector<kernel_thread*>;

struct running_grid {
  const kernel_launch& launch;
  int device;
  const memory_map& memory;
  seeded_order& order;
  std::span<std::byte> shared;

  fiber host;
  bool has_yes_vote = false;  ///< At the barrier where the threads are gathering.
  bool had_yes_vote = false;  ///< At the one that they last left.
  cudaError_t failure = cudaSuccess;
  const char* complaint = "";
  std::array<std::span<const std::byte>, 4> recent_allocations;
};

running_grid* grid = nullptr;
kernel_thread* running = nullptr;

// These outlast a launch, because mapping memory takes longer than a small kernel.
std::deque<kernel_thread> threads;
std::map<std::size_t, guarded_memory> shared_by_size;
constexpr std::size_t most_shared_sizes = 256;

void resume(fiber& current, kernel_thread* thread) {
  running = thread;
  if (thread == nullptr) {
    current.switch_to(grid->host);
    return;
  }
  position.thread = thread->index;
  current.switch_to(thread->stack);
}

void stop(thread_state state) {
  running->state = state;
  resume(running->stack, state == thread_state::failed ? nullptr : running->next);
}

void serve_blocks() {
  for (;;) {
    grid->launch.body();
    stop(thread_state::ended);
  }
}

uint3 coordinates(std::size_t number, dim3 size) {
  return {static_cast<unsigned>(number % size.x), static_cast<unsigned>(number / size.x % size.y),
          static_cast<unsigned>(number / size.x / size.y)};
}

std::size_t volume(dim3 size) {
  return std::size_t{size.x} * size.y * size.z;
}

std::string to_text(uint3 index) {
  return "(" + std::to_string(index.x) + ", " + std::to_string(index.y) + ", " +
         std::to_string(index.z) + ")";
}

std::string describe(const kernel_thread& thread) {
  const std::string name = "thread " + to_text(thread.index);
  if (thread.state == thread_state::at_warp_operation) {
    return name + " waits in " + thread.operation->name;
  }
  return name + " waits at the barrier in " + thread.barrier.file_name() + ":" +
         std::to_string(thread.barrier.line());
}

[[noreturn]] void fail_block(cudaError_t code, const std::string& complaint) {
  throw fault{code, "in block " + to_text(position.block) + ", " + complaint};
}

void require_same_wait(const kernel_thread& a, const kernel_thread& b) {
  if (a.state != b.state ||
      (a.state == thread_state::at_warp_operation && a.operation != b.operation)) {
    fail_block(cudaErrorLaunchFailure, "a deadlock: " + describe(a) + ", and " + describe(b));
  }
  if (a.state == thread_state::at_barrier &&
      (a.barrier.line() != b.barrier.line() || a.barrier.column() != b.barrier.column())) {
    fail_block(cudaErrorLaunchFailure,
               "divergent barriers: " + describe(a) + ", and " + describe(b));
  }
}

/// Runs each lane until it stops. They hand over to each other, which halves the switches.
void run_lanes(warp& lanes) {
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    lanes[i]->next = i + 1 < lanes.size() ? lanes[i + 1] : nullptr;
  }
  resume(grid->host, lanes.front());
  if (grid->failure != cudaSuccess) {
    fail_block(grid->failure, "thread " + to_text(position.thread) + ": " + grid->complaint);
  }
  if (active_meter != nullptr) {
    active_meter->count_copies();
  }
  std::erase_if(lanes,
                [](const kernel_thread* lane) { return lane->state == thread_state::ended; });
}

void run_to_barrier(warp& lanes) {
  grid->order.shuffle(lanes);
  for (run_lanes(lanes); !lanes.empty(); run_lanes(lanes)) {
    const kernel_thread& first = *lanes.front();
    lane_operands operands{};
    for (const kernel_thread* lane : lanes) {
      require_same_wait(first, *lane);
      operands[lane->lane] = lane->operands;
    }
    if (first.state == thread_state::at_barrier) {
      return;
    }
    if (first.operation->needs_all_lanes && lanes.size() < warp_size) {
      fail_block(cudaErrorLaunchFailure, describe(first) + " for lanes that have ended");
    }
    if (first.operation->perform != nullptr) {
      first.operation->perform(operands);
    } else {
      grid->order.shuffle(lanes);
    }
  }
}

std::vector<warp> start_warps() {
  const std::size_t count = volume(position.block_size);
  std::vector<warp> warps((count + warp_size - 1) / warp_size);
  for (std::size_t number = 0; number < count; ++number) {
    threads[number].copies.clear();
    threads[number].committed_groups = 0;
    warps[number / warp_size].push_back(&threads[number]);
  }
  return warps;
}

void run_block() {
  poison(grid->shared);
  for (std::vector<warp> warps = start_warps(); !warps.empty();) {
    grid->order.shuffle(warps);
    for (warp& lanes : warps) {
      run_to_barrier(lanes);
    }
    std::erase_if(warps, [](const warp& lanes) { return lanes.empty(); });
    for (const warp& lanes : warps) {
      require_same_wait(*warps.front().front(), *lanes.front());
    }
    grid->had_yes_vote = std::exchange(grid->has_yes_vote, false);
  }
}

void run_blocks() {
  position.grid_size = grid->launch.grid_size;
  position.block_size = grid->launch.block_size;
  for (std::size_t number = 0; number < volume(position.block_size); ++number) {
    if (number == threads.size()) {
      threads.emplace_back(serve_blocks, number);
    }
    threads[number].index = coordinates(number, position.block_size);
  }
  std::vector<std::size_t> blocks(volume(position.grid_size));
  std::iota(blocks.begin(), blocks.end(), 0);
  grid->order.shuffle(blocks);
  for (const std::size_t number : blocks) {
    position.block = coordinates(number, position.grid_size);
    run_block();
  }
}

const guarded_memory& shared_memory_of(std::size_t size) {
  if (shared_by_size.size() > most_shared_sizes) {
    shared_by_size.clear();
  }
  return shared_by_size.try_emplace(size, size).first->second;
}

}  // namespace

void run_grid(const kernel_launch& launch, int device, const memory_map& memory,
              seeded_order& order) {
  const guarded_memory& shared = shared_memory_of(launch.shared_bytes);
  running_grid started{launch, device, memory, order, shared.bytes()};
  grid = &started;
  try {
    run_blocks();
    require(shared.is_intact(), cudaErrorIllegalAddress, "a write overran the shared memory");
    memory.check_guards(device);
  } catch (const fault&) {
    // Fibers have stopped in the middle of the kernel, and guards may be broken.
    grid = nullptr;
    threads.clear();
    shared_by_size.clear();
    throw;
  }
  grid = nullptr;
}

kernel_thread& running_thread() {
  return *running;
}

std::span<std::byte> shared_bytes() {
  return grid->shared;
}

bool meet_block(bool vote, std::source_location where) {
  grid->has_yes_vote |= vote;
  running->barrier = where;
  stop(thread_state::at_barrier);
  return grid->had_yes_vote;
}

void meet_warp(const warp_operation& operation, void* operands) {
  running->operation = &operation;
  running->operands = operands;
  stop(thread_state::at_warp_operation);
}

void fail_thread(cudaError_t code, const char* complaint) {
  grid->failure = code;
  grid->complaint = complaint;
  stop(thread_state::failed);
}

bool is_global(const void* start, std::size_t size) {
  auto& recent = grid->recent_allocations;
  if (std::ranges::any_of(recent, [&](auto bytes) { return contains(bytes, start, size); })) {
    return true;
  }
  std::shift_right(recent.begin(), recent.end(), 1);
  recent.front() = grid->memory.reachable(grid->device, start, size);
  return !recent.front().empty();
}

}  // namespace troupe::emulator
