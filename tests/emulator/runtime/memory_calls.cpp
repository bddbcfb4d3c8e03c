#include <cstring>

#include "tests/emulator/device/memory_lock.hpp"
#include "tests/emulator/runtime/machine.hpp"

using namespace troupe::emulator;

namespace {

std::size_t free_bytes(machine& host) {
  return host.chosen.memory - host.memory.used_bytes(host.current_device().number);
}

void* allocate(machine& host, int owner, std::size_t size) {
  host.forbid_in_captures("memory is allocated during a capture");
  require(owner == pinned_memory || size <= free_bytes(host), cudaErrorMemoryAllocation);
  if (size == 0) {
    return nullptr;
  }
  ++host.counted.allocations;
  return host.memory.allocate(owner, size);
}

void release(machine& host, const void* start, bool is_pinned) {
  host.current_device();
  host.forbid_in_captures("memory is freed during a capture");
  if (start == nullptr) {
    return;
  }
  const int owner = host.memory.owner_of(start);
  const char* const complaint = "what is freed is not an allocation of that kind";
  require(is_pinned ? owner == pinned_memory : owner >= 0, cudaErrorInvalidValue, complaint);
  host.run_all(is_pinned ? nullptr : &host.devices[owner]);
  require(host.memory.release(start), cudaErrorInvalidValue, complaint);
  host.current_device();
}

/// One end of a copy, or the bytes to set.
struct range {
  const void* start;
  std::size_t size;
  int owner;

  bool is_on_device() const { return owner >= 0; }

  range part(std::size_t offset, std::size_t part_size) const {
    return {static_cast<const std::byte*>(start) + offset, part_size, owner};
  }

  bool is_allocated(const machine& host) const {
    return owner == pageable_memory || !host.memory.reachable(owner, start, size).empty();
  }

  /// A graph can outlive the memory that it names.
  void require_still_allocated(const machine& host) const {
    require(is_allocated(host), cudaErrorIllegalAddress, "a graph uses memory that was freed");
  }
};

range checked_range(const machine& host, const void* start, std::size_t size) {
  const range found{start, size, host.memory.owner_of(start)};
  require(start != nullptr && found.is_allocated(host), cudaErrorInvalidValue,
          "a range of bytes overruns its allocation");
  return found;
}

void check_copy(const range& to, const range& from, cudaMemcpyKind kind, int device) {
  const auto from_host = to.is_on_device() ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
  const auto from_device = to.is_on_device() ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
  const auto actual = from.is_on_device() ? from_device : from_host;
  require(kind == cudaMemcpyDefault || kind == actual, cudaErrorInvalidValue,
          "a copy's direction does not match its pointers");
  require(actual == cudaMemcpyHostToHost || to.owner == device || from.owner == device,
          cudaErrorInvalidValue, "a copy's memory belongs to another device than its stream");
  const auto to_address = reinterpret_cast<std::uintptr_t>(to.start);
  const auto from_address = reinterpret_cast<std::uintptr_t>(from.start);
  require(to_address + to.size <= from_address || from_address + from.size <= to_address,
          cudaErrorInvalidValue, "a copy's ends overlap");
}

void copy_now(machine& host, const range& to, const range& from) {
  to.require_still_allocated(host);
  from.require_still_allocated(host);
  const device_access writing(to.owner);
  const device_access reading(from.owner);
  std::memcpy(const_cast<void*>(to.start), from.start, to.size);
  host.counted.bytes_to_host += from.is_on_device() && !to.is_on_device() ? to.size : 0;
}

/// Pinned memory is read and written when the copy runs; pageable memory, before the call returns.
void enqueue_copy(machine& host, stream& queue, const range& to, const range& from) {
  if (to.owner == pageable_memory || from.owner == pageable_memory) {
    queue.forbid_in_capture(cudaErrorStreamCaptureUnsupported,
                            "a copy during a capture uses pageable memory");
  }
  if (from.owner == pageable_memory && to.is_on_device()) {
    queue.enqueue(activity::copy,
                  [&host, to, staged = std::string(static_cast<const char*>(from.start), to.size)] {
                    copy_now(host, to, {staged.data(), staged.size(), pageable_memory});
                  });
    return;
  }
  queue.enqueue(activity::copy, [&host, to, from] { copy_now(host, to, from); });
  if (to.owner == pageable_memory || from.owner == pageable_memory) {
    queue.run_all();
    queue.owner().require_health();
  }
}

}  // namespace

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return api_call([&](machine& host) {
    *free = free_bytes(host);
    *total = host.chosen.memory;
  });
}

cudaError_t cudaMalloc(void** start, std::size_t size) {
  return api_call(
      [&](machine& host) { *start = allocate(host, host.current_device().number, size); });
}

cudaError_t cudaMallocHost(void** start, std::size_t size) {
  return api_call([&](machine& host) {
    host.current_device();
    *start = allocate(host, pinned_memory, size);
  });
}

cudaError_t cudaFree(void* start) {
  return api_call([&](machine& host) { release(host, start, false); });
}

cudaError_t cudaMallocAsync(void** start, std::size_t size, cudaStream_t handle) {
  return api_call([&](machine& host) {
    *start = allocate(host, host.stream_at(handle)->owner().number, size);
  });
}

cudaError_t cudaFreeAsync(void* start, cudaStream_t handle) {
  return api_call([&](machine& host) {
    stream& queue = *host.stream_at(handle);
    host.forbid_in_captures("memory is freed during a capture");
    const char* const complaint = "what is freed is not an allocation of the stream's device";
    require(host.memory.owner_of(start) == queue.owner().number, cudaErrorInvalidValue, complaint);
    queue.enqueue(activity::copy, [&host, start, complaint] {
      require(host.memory.release(start), cudaErrorInvalidValue, complaint);
    });
  });
}

cudaError_t cudaFreeHost(void* start) {
  return api_call([&](machine& host) { release(host, start, true); });
}

cudaError_t cudaMemcpyAsync(void* destination, const void* source, std::size_t size,
                            cudaMemcpyKind kind, cudaStream_t handle) {
  return api_call([&](machine& host) {
    stream& queue = *host.stream_at(handle);
    if (size > 0) {
      const range to = checked_range(host, destination, size);
      const range from = checked_range(host, source, size);
      check_copy(to, from, kind, queue.owner().number);
      enqueue_copy(host, queue, to, from);
    }
  });
}

cudaError_t cudaMemcpy2DAsync(void* destination, std::size_t destination_pitch, const void* source,
                              std::size_t source_pitch, std::size_t width, std::size_t height,
                              cudaMemcpyKind kind, cudaStream_t handle) {
  return api_call([&](machine& host) {
    stream& queue = *host.stream_at(handle);
    for (const std::size_t pitch : {destination_pitch, source_pitch}) {
      require(pitch >= width && pitch <= most_pitch_bytes, cudaErrorInvalidPitchValue,
              "a copy's pitch is less than its width, or more than the device allows");
    }
    if (width == 0 || height == 0) {
      return;
    }
    const range to = checked_range(host, destination, (height - 1) * destination_pitch + width);
    const range from = checked_range(host, source, (height - 1) * source_pitch + width);
    for (std::size_t row = 0; row < height; ++row) {
      const range to_row = to.part(row * destination_pitch, width);
      const range from_row = from.part(row * source_pitch, width);
      check_copy(to_row, from_row, kind, queue.owner().number);
      enqueue_copy(host, queue, to_row, from_row);
    }
  });
}

cudaError_t cudaMemsetAsync(void* start, int value, std::size_t size, cudaStream_t handle) {
  return api_call([&](machine& host) {
    stream& queue = *host.stream_at(handle);
    if (size > 0) {
      const range bytes = checked_range(host, start, size);
      require(bytes.owner == queue.owner().number, cudaErrorInvalidValue,
              "the bytes to set are not on the stream's device");
      queue.enqueue(activity::copy, [&host, bytes, start, value] {
        bytes.require_still_allocated(host);
        std::memset(start, value, bytes.size);
      });
    }
  });
}
