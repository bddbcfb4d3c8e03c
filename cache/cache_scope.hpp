#pragma once

#include <string>

namespace troupe {

/// Sequences share blocks only within a scope.
struct cache_scope {
  std::string salt;
  /// If there is one, it stands for the salt. No request can name it, and its blocks stay out of
  /// the tiers.
  std::string private_name;
  std::string adapter;  ///< The digest of its contents; empty for the model itself.
};

}  // namespace troupe
