#include "cpu/host_kv_storage.hpp"

#include <cstring>

#include "base/assert.hpp"
#include "cpu/transpose.hpp"

namespace troupe {
namespace {

/// Where a page's keys or its values lie in a block, here and in the layout of `block_access`.
struct half_page {
  bool has_keys = false;
  std::size_t stored = 0;
  std::size_t portable = 0;
  std::size_t portable_scales = 0;
};

/// Calls `action(half, number_bytes, scales_bytes)`. Here a half's scales follow its numbers.
template <class Action>
void for_each_half_page(const kv_shape& shape, const Action& action) {
  const std::size_t bytes = size_of(shape.type) * page_tokens * shape.head_size;
  const std::size_t scales_bytes = scale_bytes(shape.type) * page_tokens;
  const std::size_t pages = shape.block_tokens / page_tokens;
  const std::size_t half_bytes = bytes + scales_bytes;
  const std::size_t halves = shape.rows_per_token();
  for (std::size_t head = 0; head < shape.block_bytes(); head += halves * pages * half_bytes) {
    for (std::size_t half = 0; half < halves * pages; ++half) {
      const std::size_t first = head + half % halves * pages * half_bytes;
      action(half_page{.has_keys = half % halves == 0,
                       .stored = head + half * half_bytes,
                       .portable = first + half / halves * bytes,
                       .portable_scales = first + pages * bytes + half / halves * scales_bytes},
             bytes, scales_bytes);
    }
  }
}

}  // namespace

void host_kv_storage::read_block(block_id block, std::span<std::byte> into) {
  TROUPE_ASSERT(into.size() == block_bytes());
  const std::byte* const from = start_of(block);
  for_each_half_page(shape_, [&](half_page half, std::size_t bytes, std::size_t scales_bytes) {
    if (half.has_keys) {
      transpose(&into[half.portable], from + half.stored, shape_.head_size, page_tokens,
                shape_.type);
    } else {
      std::memcpy(&into[half.portable], from + half.stored, bytes);
    }
    std::memcpy(into.data() + half.portable_scales, from + half.stored + bytes, scales_bytes);
  });
}

void host_kv_storage::write_block(block_id block, std::span<const std::byte> from) {
  TROUPE_ASSERT(from.size() == block_bytes());
  std::byte* const to = start_of(block);
  memory_.populate(block * stride_bytes_, block_bytes());
  for_each_half_page(shape_, [&](half_page half, std::size_t bytes, std::size_t scales_bytes) {
    if (half.has_keys) {
      transpose(to + half.stored, &from[half.portable], page_tokens, shape_.head_size, shape_.type);
    } else {
      std::memcpy(to + half.stored, &from[half.portable], bytes);
    }
    std::memcpy(to + half.stored + bytes, from.data() + half.portable_scales, scales_bytes);
  });
}

/// A CPU has done all of a step's work by the time that `submit` returns.
void host_kv_storage::copy(block_copy blocks) {
  TROUPE_ASSERT(blocks.from != blocks.to);
  std::memcpy(start_of(blocks.to), start_of(blocks.from), block_bytes());
}

/// A head's pages lie a block apart. In huge pages, a block of a round size would put them all into
/// the same sets of the processor's caches. The gap is at most 1/32 of a block.
std::size_t host_kv_storage::stride_for(const kv_shape& shape) {
  constexpr std::size_t gap_bytes = 4096;
  const std::size_t bytes = shape.block_bytes();
  const bool is_round = bytes % (2 * gap_bytes) == 0 && bytes >= 32 * gap_bytes;
  return is_round ? bytes + gap_bytes : bytes;
}

std::byte* host_kv_storage::start_of(block_id block) const {
  TROUPE_ASSERT(block >= 0 && block * stride_bytes_ < memory_.size_bytes());
  return memory_.data() + block * stride_bytes_;
}

}  // namespace troupe
