#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"

namespace troupe {

/// What the pages that CORS lets in may do. In both lists, "*" is any.
struct cors_rules {
  std::vector<std::string> methods = {"*"};
  std::vector<std::string> headers = {"*"};
  bool allows_credentials = false;
};

enum class client_certificates { ignored, optional, required };

struct tls_options {
  std::filesystem::path certificate_file;  ///< Without one, the server speaks plain HTTP.
  std::filesystem::path key_file;          ///< Without one, the key is in the certificate's file.
  std::filesystem::path authorities_file;  ///< Those that vouch for clients.
  client_certificates clients = client_certificates::ignored;

  bool is_on() const { return !certificate_file.empty(); }
};

struct shutdown_options {
  /// For so long `/health` is red while requests are still taken.
  duration delay{};
  /// After that, open requests have so long to finish.
  duration timeout = std::chrono::seconds(25);
};

struct request_log_options {
  bool lists_all = false;  ///< Otherwise only a request whose body is shown gets a line.
  bool shows_bodies = false;
  std::size_t max_body_bytes = std::size_t{64} << 10;
};

struct server_options {
  std::string host = "127.0.0.1";
  std::uint16_t port = 8000;                 ///< 0 picks a free one.
  std::vector<std::string> api_keys;         ///< With none, every route is open.
  std::vector<std::string> allowed_origins;  ///< Beyond pages on localhost; "*" is any.
  std::string kv_secret;  ///< That a server must have to get KV from this one. Empty for none.
  cors_rules cors;
  tls_options tls;
  /// Of those with an open request. Absent, it follows from the limit on open files.
  std::optional<int> max_connections;
  shutdown_options shutdown;
  request_log_options request_log;
};

}  // namespace troupe
