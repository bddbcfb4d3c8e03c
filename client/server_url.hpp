#pragma once

#include <string>
#include <string_view>

namespace troupe {

struct server_url {
  std::string origin;  ///< Such as "http://host:8000".
  std::string path;    ///< Without a final slash, so it may be empty.
  bool is_loopback = false;

  std::string text() const { return origin + path; }
  server_url with_path(std::string other) const { return {origin, std::move(other), is_loopback}; }
};

/// An IPv6 address gets its brackets, unless it has them.
std::string host_in_url(const std::string& host);

/// Without a scheme, it is http. Throws an `error` about `flag`.
server_url parse_server_url(const std::string& text, std::string_view flag,
                            std::string_view key_flag = "--api-key");

}  // namespace troupe
