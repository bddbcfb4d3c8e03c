#pragma once

#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "cache/block_name.hpp"

namespace troupe {

/// Finds blocks by their contents. A block hangs under its parent's name, not under the parent
/// itself, so it is found again whenever the same tokens come back in any block.
///
/// A block may be partly filled. None holds only the beginning of what a sibling holds.
class prefix_tree {
public:
  struct match {
    block_id block = 0;
    int tokens = 0;       ///< That agree; 0 is no match.
    int held_tokens = 0;  ///< That the block holds.
  };

  struct insertion {
    block_id holder = 0;  ///< The block itself, or one that had its tokens already.
    /// Another block that held only the beginning of the tokens, and has left the tree.
    std::optional<block_id> displaced;
  };

  /// The child of `parent` that begins with the most of `tokens`.
  match find(const block_name& parent, std::span<const token_id> tokens) const;

  /// A block that is in the tree may come again with more tokens.
  insertion insert(const block_name& parent, std::span<const token_id> tokens, block_id block);

  void remove(block_id block);
  void hand_over(block_id block, prefix_tree& other);
  int tokens_in(block_id block) const;
  bool contains(block_id block) const { return places_.contains(block); }
  bool has_name(block_id block, const block_name& name) const;

private:
  struct name_hash {
    std::size_t operator()(const block_name& name) const noexcept;
  };

  /// In the order of their tokens, so the best match is a neighbour.
  using children = std::map<std::vector<token_id>, block_id>;
  /// One order for all blocks would cost a cache miss at each of its many levels.
  using family_map = std::unordered_map<block_name, children, name_hash>;

  struct place {
    family_map::value_type* family;
    children::iterator child;

    const block_name& parent() const { return family->first; }
    const std::vector<token_id>& tokens() const { return child->first; }
  };

  family_map families_;  ///< By parent. None is empty.
  std::unordered_map<block_id, place> places_;
};

}  // namespace troupe
