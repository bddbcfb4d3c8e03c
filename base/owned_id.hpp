#pragma once

// The contexts of all API keys lie in one table, so an id there ends with its owner.

#include <string>
#include <string_view>

namespace troupe {

/// Of every owner that is not empty: a SHA-256 in hexadecimal digits.
constexpr std::size_t owner_bytes = 64;

/// Without an owner, it is `id` itself. No context's own id has a slash.
inline std::string owned_id(std::string_view id, std::string_view owner) {
  std::string whole(id);
  if (!owner.empty()) {
    whole.append("/").append(owner);
  }
  return whole;
}

/// The id as its owner knows it.
inline std::string_view without_owner(std::string_view id) {
  const bool is_owned = id.size() > owner_bytes && id[id.size() - owner_bytes - 1] == '/';
  return is_owned ? id.substr(0, id.size() - owner_bytes - 1) : id;
}

}  // namespace troupe
