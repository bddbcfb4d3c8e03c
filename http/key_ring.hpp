#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "http/message.hpp"

namespace troupe {

/// The API keys of a server, and who a request is by them.
class key_ring {
public:
  /// Throws `error` for an empty key.
  explicit key_ring(const std::vector<std::string>& keys);

  /// The 401 for a request that lacks a valid key, if keys are set.
  std::optional<reply_part> check_key(const http_request& request) const;

  /// Names the tenant whose API key the request presents, by the key's digest. Empty without one.
  std::string tenant_of(const http_request& request) const;

  /// Stands for that tenant in all that belongs to it. Empty unless the server has several keys.
  std::string owner_of(const std::string& tenant) const;

private:
  using digest = std::array<unsigned char, 32>;

  bool knows(std::string_view key) const;

  /// Digests have one length, so comparing them tells nothing of a key, not even its size.
  std::set<digest> key_digests_;
};

}  // namespace troupe
