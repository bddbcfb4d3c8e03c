#include "cache/prefix_tree.hpp"

#include <algorithm>

#include "base/assert.hpp"

namespace troupe {

prefix_tree::match prefix_tree::find(const block_name& parent,
                                     std::span<const token_id> tokens) const {
  match best;
  const auto consider = [&](const edge& held, block_id block) {
    const auto agreeing = std::ranges::mismatch(tokens, held.tokens).in1 - tokens.begin();
    if (held.parent == parent && agreeing > best.tokens) {
      best = {block, static_cast<int>(agreeing), static_cast<int>(held.tokens.size())};
    }
  };
  const auto after = blocks_.lower_bound({parent, {tokens.begin(), tokens.end()}});
  if (after != blocks_.begin()) {
    consider(std::prev(after)->first, std::prev(after)->second);
  }
  if (after != blocks_.end()) {
    consider(after->first, after->second);
  }
  return best;
}

prefix_tree::insertion prefix_tree::insert(const block_name& parent,
                                           std::span<const token_id> tokens, block_id block) {
  TROUPE_ASSERT(!tokens.empty());
  const match nearest = find(parent, tokens);
  if (nearest.tokens == std::ssize(tokens)) {
    return {.holder = nearest.block};
  }
  insertion done{.holder = block};
  if (nearest.tokens > 0 && nearest.tokens == nearest.held_tokens) {
    remove(nearest.block);
    if (nearest.block != block) {
      done.displaced = nearest.block;
    }
  }
  TROUPE_ASSERT(!contains(block));
  places_[block] = blocks_.emplace(edge{parent, {tokens.begin(), tokens.end()}}, block).first;
  return done;
}

void prefix_tree::remove(block_id block) {
  if (const auto found = places_.find(block); found != places_.end()) {
    blocks_.erase(found->second);
    places_.erase(found);
  }
}

void prefix_tree::hand_over(block_id block, prefix_tree& other) {
  const edge& held = places_.at(block)->first;
  other.insert(held.parent, held.tokens, block);
  remove(block);
}

int prefix_tree::tokens_in(block_id block) const {
  return static_cast<int>(places_.at(block)->first.tokens.size());
}

bool prefix_tree::has_name(block_id block, const block_name& name) const {
  const auto found = places_.find(block);
  if (found == places_.end()) {
    return false;
  }
  const edge& held = found->second->first;
  return child_name(held.parent, held.tokens) == name;
}

}  // namespace troupe
