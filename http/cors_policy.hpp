#pragma once

#include <optional>
#include <string>
#include <vector>

#include "http/message.hpp"
#include "http/server_options.hpp"

namespace troupe {

/// Which web pages may call the server.
class cors_policy {
public:
  explicit cors_policy(std::vector<std::string> allowed_origins, cors_rules cors = {});

  /// The 403 for a POST that a page which is not allowed can send without a preflight.
  std::optional<reply_part> check_origin(const http_request& request) const;

  /// The answer, if the request is a browser's preflight.
  std::optional<reply_part> answer_preflight(const http_request& request) const;

  /// What every reply to this request carries, so that an allowed page can read it.
  header_list cors_headers(const http_request& request) const;

private:
  bool allows(std::string_view origin) const;

  std::vector<std::string> allowed_origins_;
  cors_rules cors_;
};

}  // namespace troupe
