#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.hpp"

namespace troupe {

struct http_header {
  std::string name;
  std::string value;
};

using header_list = std::vector<http_header>;

/// The value of the first header called `name`, in any case, or "" if there is none.
std::string_view find_header(const header_list& headers, std::string_view name);

struct http_request {
  std::string method;
  std::string path;  ///< Without its query, and still percent-encoded.
  header_list headers;
  std::string body;
  time_point arrival;  ///< When the headers were complete.
  bool is_http_1_0 = false;
  bool keep_alive = false;
  std::string query;  ///< What follows the `?`, still percent-encoded.
  /// The body's part of the memory that bodies share. It goes with the body.
  std::shared_ptr<void> body_share;
  bool is_admitted = false;  ///< `access_policy::admit` sets this and what follows.
  std::string key_tenant;    ///< If the request presents an API key.
  std::string owner;         ///< If the server has several. What the request makes belongs to it.
};

/// Whatever its case and its parameters.
bool has_content_type(const http_request& request, std::string_view type);

/// The decoded value of the query's first parameter called `name`.
std::optional<std::string> find_parameter(std::string_view query, std::string_view name);

struct reply_head {
  int status = 200;
  header_list headers;
  std::optional<std::size_t> body_bytes;  ///< Of a reply in several parts, if that is known.
};

/// A piece of a reply. The first has the head; a whole reply is one that is also the last.
struct reply_part {
  std::optional<reply_head> head;
  std::string body;
  bool last = false;

  bool empty() const { return !head && body.empty() && !last; }
};

reply_part whole_reply(int status, std::string content_type, std::string body);
reply_part json_reply(std::string body, int status = 200);

/// A `%` that two hexadecimal digits do not follow stands for itself.
std::string percent_decoded(std::string_view text);

/// Whether a client's text may be sent back in a header: short, printable ASCII, and not empty.
bool is_safe_to_echo(std::string_view text);

}  // namespace troupe
