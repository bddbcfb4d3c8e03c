#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/ids.hpp"

namespace troupe {

/// A SHA-256 of all that shapes a block's contents. A weaker hash would let a client forge a
/// collision, and read or spoil another's KV.
using block_name = std::array<std::uint8_t, 32>;

/// Stands before a sequence's first block.
block_name root_name(std::string_view model_fingerprint, std::string_view salt);

/// Takes the place of `root` under the adapter with this digest.
block_name adapted_name(const block_name& root, std::string_view adapter);

/// Takes the place of `parent` for a block in which an image begins.
block_name name_with_image(const block_name& parent, int position, std::string_view digest);

/// Takes the place of `parent` for the first block that belongs to an API key.
block_name owned_name(const block_name& parent, std::string_view owner);

block_name child_name(const block_name& parent, std::span<const token_id> tokens);

}  // namespace troupe
