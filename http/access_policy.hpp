#pragma once

#include "http/cors_policy.hpp"
#include "http/key_ring.hpp"

namespace troupe {

/// Who may call the server.
struct access_policy {
  key_ring keys;
  cors_policy pages;

  /// The refusal, for a route that needs a key.
  std::optional<reply_part> check(const http_request& request) const {
    std::optional<reply_part> refusal = pages.check_origin(request);
    return refusal ? refusal : keys.check_key(request);
  }

  /// The same, but a request that passes learns whose it is, and is not checked again.
  std::optional<reply_part> admit(http_request& request) const {
    if (request.is_admitted) {
      return std::nullopt;
    }
    if (auto refusal = check(request)) {
      return refusal;
    }
    request.is_admitted = true;
    request.key_tenant = keys.tenant_of(request);
    request.owner = keys.owner_of(request.key_tenant);
    return std::nullopt;
  }
};

}  // namespace troupe
