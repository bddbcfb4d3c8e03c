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
};

}  // namespace troupe
