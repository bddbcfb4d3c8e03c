#pragma once

#include <span>
#include <vector>

#include "cache/block_name.hpp"
#include "cache/cache_scope.hpp"
#include "cache/cache_settings.hpp"

namespace troupe {

/// A sequence's tokens, cut into blocks, with the name of each block that is full.
class named_tokens {
public:
  named_tokens(const cache_settings& settings, const cache_scope& scope,
               std::span<const token_id> tokens);

  void append(std::span<const token_id> tokens);

  std::span<const token_id> all() const { return tokens_; }
  int size() const { return static_cast<int>(tokens_.size()); }
  int full_blocks() const { return size() / block_tokens_; }

  block_name parent_of(int index) const;
  /// The parent that a block has in a scope without an owner, up to the one with `unowned_tokens`.
  block_name unowned_parent_of(int index) const;
  int unowned_tokens() const { return unowned_tokens_; }
  const block_name& name_of(int index) const { return names_.at(index + 1); }

  /// Those of a block that are among the sequence's first `length`.
  std::span<const token_id> tokens_of(int index, int length) const;

private:
  int block_tokens_;
  std::vector<token_id> tokens_;
  std::vector<image_mark> images_;
  std::string owner_;
  int unowned_tokens_;
  std::vector<block_name> names_;  ///< The root's comes first.
};

}  // namespace troupe
