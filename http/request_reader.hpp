#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "http/body_budget.hpp"
#include "http/connection_limits.hpp"
#include "http/message.hpp"

namespace troupe {

/// What a request's head entitles its body to.
struct body_allowance {
  std::size_t max_bytes = 0;    ///< Counts only where it is above the connection's limit.
  std::shared_ptr<void> share;  ///< See `http_request::body_share`.
  std::optional<reply_part> refusal;
};

/// Is asked about each body that is over the connection's limit, or whose size is not told.
using large_body_policy =
    std::function<body_allowance(const http_request& head, std::optional<std::size_t> size_bytes)>;

/// Parses one HTTP/1.x request from bytes as they come.
class request_reader {
public:
  /// A body takes its share of `bodies`, unless `large_bodies` gives it one.
  explicit request_reader(const connection_limits& limits, large_body_policy large_bodies = {},
                          body_budget* bodies = nullptr);
  ~request_reader();

  /// Returns how many of `bytes` it has used. The rest begins the next call's bytes or, once this
  /// request is done, the next request.
  std::size_t feed(std::string_view bytes, time_point now);

  /// Whether the request is complete or refused.
  bool done() const;

  bool has_head() const { return !request_.method.empty(); }

  /// Whether the client holds its body back until it gets a `100 Continue`.
  bool expects_continue() const;

  std::size_t max_body_bytes() const { return limits_.body_bytes; }

  /// Empty until the headers are complete, and without a body until `done`.
  http_request& request() { return request_; }

  /// The reply to a request that is malformed or past a limit. No other request can follow it.
  const std::optional<reply_part>& refusal() const { return refusal_; }
  void refuse(reply_part reply) { refusal_ = std::move(reply); }

private:
  struct beast_parser;

  std::size_t feed_once(std::string_view bytes, time_point now);
  void take_head(time_point now);
  void admit_body();
  void make_room(std::size_t size_bytes);
  void pay_for(std::size_t size_bytes);
  void refuse_long_head();
  void refuse_long_body();

  connection_limits limits_;
  large_body_policy large_bodies_;
  body_budget* bodies_;
  std::size_t paid_bytes_ = 0;
  std::unique_ptr<beast_parser> parser_;
  std::size_t head_bytes_ = 0;
  http_request request_;
  std::optional<reply_part> refusal_;
};

}  // namespace troupe
