#include "http/doorkeeper.hpp"

#include <fmt/core.h>

#include "http/error_reply.hpp"
#include "http/routes.hpp"

namespace troupe {
namespace {

/// Reading, deleting and cancelling help a server to its end, or save what it holds.
bool brings_work(const http_request& head) {
  return head.method == "POST" && !head.path.starts_with("/v1/requests/");
}

}  // namespace

std::optional<reply_part> doorkeeper::judge(http_request& head, bool is_complete,
                                            connection_table::seat& seat) const {
  if (phase_ != server_phase::serving && head.path == "/health") {
    return error_reply(shutdown_error());
  }
  if (is_complete && (head.method == "OPTIONS" || is_open_to_all(head))) {
    return std::nullopt;
  }
  if (auto refusal = access_.admit(head)) {
    return refusal;
  }
  if (phase_ == server_phase::draining && brings_work(head)) {
    return error_reply(shutdown_error());
  }
  if (!seat.begin_work()) {
    return error_reply(
        {error_kind::unavailable, fmt::format("the server has all the {} open requests that its "
                                              "--max-connections allows; try again shortly",
                                              connections_.max_busy())});
  }
  return std::nullopt;
}

error_info shutdown_error() {
  return {error_kind::unavailable, "the server is shutting down; try again later"};
}

}  // namespace troupe
