#pragma once

#include <string>
#include <vector>

namespace troupe {

struct image_mark {
  int position = 0;  ///< Of its first token.
  std::string digest;
};

/// Sequences share blocks only within a scope.
struct cache_scope {
  std::string salt;
  /// If there is one, it stands for the salt. No request can name it, and its blocks stay out of
  /// the tiers.
  std::string private_name;
  std::string adapter;  ///< The digest of its contents; empty for the model itself.
  /// Their tokens do not tell them apart. One counts only from the block on in which it begins.
  std::vector<image_mark> images;
  /// Stands for the API key; empty unless the server has several, and for the operator's contexts.
  std::string owner;
  /// The first tokens, which came from a context without an owner. The owner counts only from the
  /// block on in which they end, so their KV is found and nothing behind them is shared.
  int unowned_tokens = 0;
};

}  // namespace troupe
