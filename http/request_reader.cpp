#include "http/request_reader.hpp"

#include <fmt/core.h>

#include <bit>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <cstdint>

#include "base/ascii.hpp"
#include "http/error_reply.hpp"

namespace troupe {
namespace {

namespace http = boost::beast::http;

std::string path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  // Requests that were written for a proxy name the scheme and the host too.
  if (target.starts_with("http://") || target.starts_with("https://")) {
    target.remove_prefix(std::min(target.find('/', target.find("//") + 2), target.size()));
  }
  return std::string(target);
}

reply_part lack_of_memory() {
  return error_reply(
      {error_kind::queue_full, "other requests hold the memory for this body; try again shortly"});
}

reply_part malformed(std::string_view cause) {
  return refusal_reply(400, "malformed_http",
                       fmt::format("the request is not valid HTTP/1.1 or 1.0: {}", cause));
}

}  // namespace

struct request_reader::beast_parser : http::request_parser<http::string_body> {};

request_reader::request_reader(const connection_limits& limits, large_body_policy large_bodies,
                               body_budget* bodies)
    : limits_(limits),
      large_bodies_(std::move(large_bodies)),
      bodies_(bodies),
      parser_(std::make_unique<beast_parser>()) {
  parser_->header_limit(static_cast<std::uint32_t>(limits.header_bytes));
  // The limit follows from the head, and the parser stops after that.
  parser_->body_limit(SIZE_MAX);
}

request_reader::~request_reader() = default;

std::size_t request_reader::feed(std::string_view bytes, time_point now) {
  std::size_t total = 0;
  while (!done() && total < bytes.size()) {
    const std::size_t used = feed_once(bytes.substr(total), now);
    if (used == 0) {
      break;
    }
    total += used;
  }
  return total;
}

bool request_reader::done() const {
  return refusal_ || parser_->is_done();
}

bool request_reader::expects_continue() const {
  return !done() && !request_.is_http_1_0 &&
         equal_ignoring_case(find_header(request_.headers, "Expect"), "100-continue");
}

std::size_t request_reader::feed_once(std::string_view bytes, time_point now) {
  // Beast's own limit forgets the lines that it has consumed, and covers neither a chunk's header
  // nor trailers. Whatever it cannot parse within this window is too long.
  const bool in_head = !parser_->is_header_done();
  const std::size_t window = limits_.header_bytes - (in_head ? head_bytes_ : 0);
  boost::beast::error_code failure;
  const std::size_t used =
      parser_->put(boost::asio::buffer(bytes.data(), std::min(bytes.size(), window)), failure);
  head_bytes_ += in_head ? used : 0;

  const bool needs_more = failure == http::error::need_more;
  if (in_head && !failure) {
    take_head(now);
  }
  if (failure == http::error::body_limit) {
    refuse_long_body();
  } else if (failure == http::error::header_limit ||
             (needs_more && used == 0 && bytes.size() >= window)) {
    refuse_long_head();
  } else if (failure && !needs_more) {
    refusal_ = malformed(failure.message());
  } else if (!in_head) {
    // Only what has come, or senders that stall would hold the memory of all.
    const std::string& body = parser_->get().body();
    pay_for(std::min(body.capacity(), std::bit_ceil(body.size())));
  }
  if (!refusal_ && parser_->is_done()) {
    request_.body = std::move(parser_->get().body());
  }
  return used;
}

void request_reader::take_head(time_point now) {
  const auto& head = parser_->get();
  request_.method = std::string(head.method_string());
  const std::string target(head.target());
  request_.path = path_of(target);
  if (const std::size_t mark = target.find('?'); mark != std::string::npos) {
    request_.query = target.substr(mark + 1);
  }
  for (const auto& header : head) {
    request_.headers.push_back({std::string(header.name_string()), std::string(header.value())});
  }
  request_.arrival = now;
  request_.is_http_1_0 = head.version() == 10;
  request_.keep_alive = head.keep_alive();

  // Beast would take the body of any other coding for the next request.
  const std::string_view coding = find_header(request_.headers, "Transfer-Encoding");
  if (!coding.empty() && !equal_ignoring_case(coding, "chunked")) {
    refusal_ = malformed("the only Transfer-Encoding is 'chunked'");
  } else if (!parser_->is_done()) {
    admit_body();
  }
}

void request_reader::admit_body() {
  std::optional<std::size_t> size_bytes;
  if (const auto told = parser_->content_length()) {
    size_bytes = *told;
  }
  if (large_bodies_ && size_bytes.value_or(SIZE_MAX) > limits_.body_bytes) {
    body_allowance allowance = large_bodies_(request_, size_bytes);
    limits_.body_bytes = std::max(limits_.body_bytes, allowance.max_bytes);
    request_.body_share = std::move(allowance.share);
    refusal_ = std::move(allowance.refusal);
  }
  parser_->body_limit(limits_.body_bytes);
  if (!refusal_ && size_bytes > limits_.body_bytes) {
    refuse_long_body();
  } else if (request_.body_share) {
    paid_bytes_ = SIZE_MAX;
    make_room(size_bytes.value_or(limits_.body_bytes));
  } else if (!refusal_ && bodies_ != nullptr && !bodies_->has_room(size_bytes.value_or(0))) {
    refusal_ = lack_of_memory();
  }
}

void request_reader::pay_for(std::size_t size_bytes) {
  if (bodies_ == nullptr || size_bytes <= paid_bytes_) {
    return;
  }
  paid_bytes_ = size_bytes;
  if (!bodies_->resize(request_.body_share, size_bytes)) {
    refusal_ = lack_of_memory();
  }
}

/// A string that grew by doubling would take more than its share, and stall the I/O thread to move.
void request_reader::make_room(std::size_t size_bytes) {
  try {
    parser_->get().body().reserve(size_bytes);
  } catch (const std::bad_alloc&) {
    refusal_ = refusal_reply(
        413, "body_too_large",
        fmt::format("the server has no memory for a body of up to {} bytes", size_bytes));
  }
}

void request_reader::refuse_long_body() {
  refusal_ = refusal_reply(
      413, "body_too_large",
      fmt::format("the request body is over the limit of {} bytes", limits_.body_bytes));
}

void request_reader::refuse_long_head() {
  refusal_ = refusal_reply(
      431, "headers_too_large",
      fmt::format("the request's headers are over the limit of {} bytes", limits_.header_bytes));
}

}  // namespace troupe
