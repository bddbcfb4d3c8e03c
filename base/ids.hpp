#pragma once

#include <compare>
#include <cstdint>

namespace troupe {

using token_id = std::int32_t;

/// A page of the KV cache: a fixed number of positions, in every layer.
using block_id = std::int32_t;

/// One of the places that a device has for LoRA adapters, counted from 0.
using adapter_slot = std::int32_t;
constexpr adapter_slot no_adapter = -1;

/// A request, unique for the life of the process.
enum class stream_id : std::uint64_t {};

/// One choice of one request. Streams are numbered as they arrive, so the lesser id is the older.
struct sequence_id {
  stream_id stream{};
  int choice = 0;

  auto operator<=>(const sequence_id&) const = default;
};

struct block_copy {
  block_id from = 0;
  block_id to = 0;
};

}  // namespace troupe
