#include "cache/prefix_tree.hpp"

#include <algorithm>
#include <cstring>

#include "base/assert.hpp"

namespace troupe {

std::size_t prefix_tree::name_hash::operator()(const block_name& name) const noexcept {
  std::size_t bits = 0;
  std::memcpy(&bits, name.data(), sizeof bits);
  return bits;
}

prefix_tree::match prefix_tree::find(const block_name& parent,
                                     std::span<const token_id> tokens) const {
  const auto family = families_.find(parent);
  if (family == families_.end()) {
    return {};
  }
  match best;
  const auto consider = [&](const std::vector<token_id>& held, block_id block) {
    const auto agreeing = std::ranges::mismatch(tokens, held).in1 - tokens.begin();
    if (agreeing > best.tokens) {
      best = {block, static_cast<int>(agreeing), static_cast<int>(held.size())};
    }
  };
  const children& siblings = family->second;
  const auto after = siblings.lower_bound({tokens.begin(), tokens.end()});
  if (after != siblings.begin()) {
    consider(std::prev(after)->first, std::prev(after)->second);
  }
  if (after != siblings.end()) {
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
  auto& family = *families_.try_emplace(parent).first;
  places_[block] = {&family,
                    family.second.emplace(std::vector(tokens.begin(), tokens.end()), block).first};
  return done;
}

void prefix_tree::remove(block_id block) {
  if (const auto found = places_.find(block); found != places_.end()) {
    const auto [family, child] = found->second;
    family->second.erase(child);
    if (family->second.empty()) {
      families_.erase(families_.find(family->first));
    }
    places_.erase(found);
  }
}

void prefix_tree::hand_over(block_id block, prefix_tree& other) {
  const place& held = places_.at(block);
  other.insert(held.parent(), held.tokens(), block);
  remove(block);
}

int prefix_tree::tokens_in(block_id block) const {
  return static_cast<int>(places_.at(block).tokens().size());
}

bool prefix_tree::has_name(block_id block, const block_name& name) const {
  const auto found = places_.find(block);
  if (found == places_.end()) {
    return false;
  }
  return child_name(found->second.parent(), found->second.tokens()) == name;
}

}  // namespace troupe
