#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "http/message.hpp"
#include "http/server_options.hpp"

namespace troupe {

/// Who may call the server: API keys, and the web pages that CORS lets in.
class access_policy {
public:
  /// Throws `error` for an empty key.
  access_policy(const std::vector<std::string>& api_keys, std::vector<std::string> allowed_origins,
                cors_rules cors = {});

  /// The 401 for a request that lacks a valid key, if keys are set.
  std::optional<reply_part> check_key(const http_request& request) const;

  /// Names the tenant whose API key the request presents, by the key's digest. Empty without one.
  std::string tenant_of(const http_request& request) const;

  /// Stands for that key in all that belongs to it. Empty unless the server has several keys.
  std::string owner_of(const http_request& request) const;

  /// The 403 for a POST that a page which is not allowed can send without a preflight.
  std::optional<reply_part> check_origin(const http_request& request) const;

  /// The answer, if the request is a browser's preflight.
  std::optional<reply_part> answer_preflight(const http_request& request) const;

  /// What every reply to this request carries, so that an allowed page can read it.
  header_list cors_headers(const http_request& request) const;

private:
  using digest = std::array<unsigned char, 32>;

  bool knows(std::string_view key) const;
  bool allows(std::string_view origin) const;

  /// Digests have one length, so comparing them tells nothing of a key, not even its size.
  std::vector<digest> key_digests_;
  std::vector<std::string> allowed_origins_;
  cors_rules cors_;
};

}  // namespace troupe
