#include "cache/named_tokens.hpp"

#include <algorithm>

#include "base/assert.hpp"

namespace troupe {

named_tokens::named_tokens(const cache_settings& settings, const cache_scope& scope,
                           std::span<const token_id> tokens)
    : block_tokens_(settings.block_tokens),
      images_(scope.images),
      owner_(scope.owner),
      unowned_tokens_(scope.unowned_tokens),
      names_{scope.private_name.empty() ? root_name(settings.model_fingerprint, scope.salt)
                                        : root_name("private", scope.private_name)} {
  if (!scope.adapter.empty()) {
    names_.front() = adapted_name(names_.front(), scope.adapter);
  }
  append(tokens);
}

void named_tokens::append(std::span<const token_id> tokens) {
  const int named = full_blocks();
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  for (int index = named; index < full_blocks(); ++index) {
    names_.push_back(child_name(parent_of(index), tokens_of(index, size())));
  }
}

block_name named_tokens::parent_of(int index) const {
  const block_name parent = unowned_parent_of(index);
  const bool is_first_owned = !owner_.empty() && index == unowned_tokens_ / block_tokens_;
  return is_first_owned ? owned_name(parent, owner_) : parent;
}

block_name named_tokens::unowned_parent_of(int index) const {
  block_name parent = names_.at(index);
  for (const auto& [position, digest] : images_) {
    if (position / block_tokens_ == index) {
      parent = name_with_image(parent, position, digest);
    }
  }
  return parent;
}

std::span<const token_id> named_tokens::tokens_of(int index, int length) const {
  const int first = index * block_tokens_;
  TROUPE_ASSERT(first <= length && length <= size());
  return std::span(tokens_).subspan(first, std::min(block_tokens_, length - first));
}

}  // namespace troupe
