#pragma once

#include "base/backend.hpp"
#include "cpu/kv_layout.hpp"
#include "cpu/page_memory.hpp"

namespace troupe {

/// A block is contiguous, as [layer][head][page], so it takes memory as one.
class host_kv_storage final : public kv_storage {
public:
  host_kv_storage(const kv_shape& shape, int blocks)
      : shape_(shape),
        stride_bytes_(stride_for(shape)),
        memory_(stride_bytes_ * blocks, page_size::huge) {}

  const kv_shape& shape() const { return shape_; }

  kv_pages pages(const batch_run& run, int layer, int head) const {
    const int pages_per_block = shape_.block_tokens / page_tokens;
    const std::size_t keys_bytes = shape_.row_bytes() * page_tokens;
    const std::size_t page_bytes = shape_.rows_per_token() * keys_bytes;
    const int place = layer % shape_.layers * shape_.heads + head;
    return {.origin = memory_.data() + page_bytes * pages_per_block * place,
            .blocks = run.table(layer / shape_.layers),
            .block_bytes = stride_bytes_,
            .page_bytes = page_bytes,
            .pages_per_block = pages_per_block,
            .keys_bytes = keys_bytes};
  }

  std::size_t block_bytes() const override { return shape_.block_bytes(); }
  void read_block(block_id block, std::span<std::byte> into) override;
  void write_block(block_id block, std::span<const std::byte> from) override;
  void copy(block_copy blocks) override;

private:
  static std::size_t stride_for(const kv_shape& shape);
  std::byte* start_of(block_id block) const;

  kv_shape shape_;
  std::size_t stride_bytes_;  ///< From one block to the next.
  page_memory memory_;
};

}  // namespace troupe
