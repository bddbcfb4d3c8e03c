#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "gpu/device_choice.hpp"
#include "gpu/handles.hpp"
#include "gpu/kernels/kv_view.hpp"

namespace troupe::gpu {

/// Layer by layer, so that one launch reads one stretch of memory. A block therefore consists of a
/// slice in each layer.
class device_kv_storage final : public kv_storage {
public:
  /// A transfer moves as many slices at a time as fit in this, and at least one.
  static constexpr std::size_t staging_bytes = 2 << 20;

  device_kv_storage(const kv_shape& shape, int blocks, const device_facts& device,
                    cudaStream_t step_stream);

  kv_view layer(int index) const {
    return {memory_.get() + index % shape_.layers * layer_bytes_, shape_, index / shape_.layers};
  }

  std::size_t block_bytes() const override { return shape_.block_bytes(); }
  void read_block(block_id block, std::span<std::byte> into) override;
  void write_block(block_id block, std::span<const std::byte> from) override;
  void copy(block_copy blocks) override;

private:
  /// Carries one transfer at a time, beside the steps.
  struct lane {
    std::mutex mutex;
    pinned_array<std::byte> staging;
    owned_stream stream;
  };

  /// The slices of consecutive layers.
  struct slices {
    std::byte* first = nullptr;
    std::size_t pitch_bytes = 0;
  };

  slices on_device(block_id block, int first_layer) const;
  void bind_thread() const;
  void enqueue_copy(cudaStream_t stream, slices to, slices from, int count,
                    cudaMemcpyKind kind) const;
  lane& next_lane() { return lanes_[transfers_++ % lanes_.size()]; }

  kv_shape shape_;
  int device_;
  std::size_t max_pitch_bytes_;
  cudaStream_t step_stream_;
  std::size_t slice_bytes_;
  std::size_t layer_bytes_;
  int staged_layers_;
  device_array<std::byte> memory_;
  /// Transfers take them by turns, and wait for one that is still busy.
  std::array<lane, 4> lanes_;
  std::atomic<std::size_t> transfers_ = 0;
};

}  // namespace troupe::gpu
