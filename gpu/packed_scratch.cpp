#include "gpu/packed_scratch.hpp"

#include "gpu/check.hpp"

namespace troupe::gpu {
namespace {

// For each multiprocessor. More tiles than these keep it busy without cutting their sums.
constexpr int cut_tiles = 4;
constexpr std::size_t partial_bytes = 256 << 10;

}  // namespace

packed_room packed_scratch::room_for(int reordered_inputs) {
  const auto allocate = [&](std::size_t bytes) -> void* {
    return memory_.emplace_back(make_device_array<std::byte>(bytes, "quantized products")).get();
  };
  if (room_.arrivals == nullptr) {
    room_.tiles = cut_tiles * multiprocessors_;
    room_.partial_bytes = partial_bytes * multiprocessors_;
    room_.partial_sums = static_cast<float*>(allocate(room_.partial_bytes));
    room_.arrivals = static_cast<int*>(allocate(sizeof(int) * room_.tiles));
    check(cudaMemsetAsync(room_.arrivals, 0, sizeof(int) * room_.tiles, stream_),
          "prepare quantized products");
  }
  if (reordered_inputs > reordered_inputs_) {
    room_.reordered = static_cast<std::uint16_t*>(
        allocate(sizeof(std::uint16_t) * reordered_rows * reordered_inputs));
    reordered_inputs_ = reordered_inputs;
  }
  return room_;
}

}  // namespace troupe::gpu
