#pragma once

// Asio is slow to compile, so only server.cpp includes this file, and it holds its definitions.

#include <fmt/core.h>

#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <memory>

#include "http/doorkeeper.hpp"
#include "http/random_id.hpp"
#include "http/reply_framer.hpp"
#include "http/request_log.hpp"
#include "http/request_reader.hpp"
#include "http/router.hpp"
#include "http/transport.hpp"
#include "http/wake_queue.hpp"

namespace troupe {

/// The threads behind an `exchange_context`. They sleep unless there is work.
struct job_pools {
  /// With several, one huge job holds up no small one.
  static constexpr std::size_t threads_each = 4;

  asio::thread_pool background{threads_each};
  asio::thread_pool slow{threads_each};
  asio::thread_pool adapters{1};
};

class connection;

/// What the connections of a server share. It outlives them.
struct connection_host {
  router& routes;
  job_pools& pools;
  const connection_limits& limits;
  const tls_context* tls;  ///< Null for plain HTTP.
  const doorkeeper& door;
  connection_table& table;
  body_budget& bodies;
  wake_queue<connection>& wakes;
  request_log& log;
};

/// One client's socket: it reads a request, sends what the router's exchange gives, and repeats.
class connection : public std::enable_shared_from_this<connection> {
public:
  connection(asio::ip::tcp::socket socket, const connection_host& host)
      : transport_(std::move(socket), host.tls),
        host_(host),
        limits_(host.limits),
        seat_(host.table, [this] { stop(); }),
        wakeup_(transport_.executor(), never),
        alarm_(transport_.executor(), never) {}

  asio::awaitable<void> serve();

  /// Ends an open request with an error, and makes `serve` return soon.
  void stop();

  /// Has the exchange polled again.
  void wake() { wakeup_.cancel(); }

private:
  static constexpr time_point never = time_point::max();
  /// Reads that only wait for the client are small, because thousands of them may be pending.
  static constexpr std::size_t small_read_bytes = std::size_t{4} << 10;
  static constexpr std::size_t large_read_bytes = std::size_t{64} << 10;
  /// How long a client may go on sending after its last reply.
  static constexpr duration linger_time = std::chrono::seconds(10);
  /// How long the last writes may take when the server stops.
  static constexpr duration farewell_time = std::chrono::milliseconds(250);

  asio::awaitable<bool> shake_hands();
  asio::awaitable<std::optional<reply_framer>> open_exchange();
  void close_exchange();
  asio::awaitable<bool> wait_for_request();
  asio::awaitable<void> read_request(request_reader& reader);
  asio::awaitable<bool> send_reply(reply_framer& framer);
  void complete_head(reply_head& head, reply_framer& framer);
  asio::awaitable<void> watch_for_close();
  asio::awaitable<void> linger();
  asio::awaitable<bool> receive(std::size_t max_bytes);
  asio::awaitable<bool> send(std::string_view bytes);
  exchange_context make_context();

  std::string_view unread() const {
    return {static_cast<const char*>(input_.data().data()), input_.size()};
  }
  bool stopping() const { return stop_deadline_ != never; }
  bool past_deadline() const { return steady_clock::now() >= deadline_; }
  void set_deadline(time_point deadline);
  void arm_alarm();

  transport transport_;
  const connection_host& host_;
  const connection_limits& limits_;
  connection_table::seat seat_;

  boost::beast::flat_buffer input_;
  std::unique_ptr<exchange> exchange_;
  std::shared_ptr<request_record> record_;  ///< Exists with the exchange.
  asio::steady_timer wakeup_;               ///< Cancelling it ends the wait for the exchange.

  time_point deadline_ = never;  ///< When the socket's operations are cancelled.
  time_point stop_deadline_ = never;
  asio::steady_timer alarm_;  ///< Rings at or before the deadline.
};

inline asio::awaitable<void> connection::serve() {
  using asio::experimental::awaitable_operators::operator||;
  if (transport_.uses_tls()) {
    const bool is_secure = co_await shake_hands();
    if (!is_secure) {
      co_await linger();
      co_return;
    }
  }
  while (!stopping()) {
    std::optional<reply_framer> framer = co_await open_exchange();
    if (!framer) {
      co_return;
    }
    const auto outcome = co_await (send_reply(*framer) || watch_for_close());
    close_exchange();
    if (outcome.index() != 0 || !std::get<0>(outcome)) {
      co_return;
    }
    if (!framer->keeps_alive()) {
      co_await linger();
      co_return;
    }
  }
}

inline void connection::stop() {
  stop_deadline_ = steady_clock::now() + (exchange_ ? farewell_time : duration::zero());
  set_deadline(deadline_);
  if (exchange_) {
    exchange_->abort(shutdown_error());
  }
}

inline asio::awaitable<bool> connection::shake_hands() {
  set_deadline(steady_clock::now() + limits_.handshake);
  const auto [failure, size] = co_await transport_.shake_hands();
  if (transport_.has_met_plain_http()) {
    transport_.give_up_tls();
    const std::string refusal = reply_framer({}, {}).frame(
        refusal_reply(400, "malformed_http", "this port speaks TLS; begin the URL with https://"));
    co_await send(refusal);
  }
  co_return !failure;
}

/// Reads the next request and sets `exchange_`. Gives nothing if there is nobody to answer.
inline asio::awaitable<std::optional<reply_framer>> connection::open_exchange() {
  if (!co_await wait_for_request()) {
    co_return std::nullopt;
  }
  request_reader reader(limits_, std::bind_front(&router::allow_large_body, &host_.routes),
                        &host_.bodies);
  co_await read_request(reader);

  std::optional<reply_part> refusal = reader.refusal();
  if (stopping() || (!reader.done() && !past_deadline())) {
    co_return std::nullopt;
  }
  if (!reader.done()) {
    refusal =
        refusal_reply(408, "request_too_slow",
                      fmt::format("the request came too slowly; send at least {} bytes a second",
                                  limits_.slowest_bytes_per_second));
  }
  http_request& request = reader.request();
  request.keep_alive = request.keep_alive && !refusal;
  if (!reader.has_head()) {
    request.arrival = steady_clock::now();
  }
  if (refusal) {
    request.body.clear();
  }
  record_ = std::make_shared<request_record>(host_.log.begin(request));
  reply_framer framer(request, host_.routes.common_headers(request));
  exchange_ = refusal ? host_.routes.refuse(request, std::move(*refusal))
                      : host_.routes.begin(std::move(request), make_context());
  co_return framer;
}

inline void connection::close_exchange() {
  exchange_.reset();
  record_->client = transport_.peer();
  host_.log.finish(std::move(*std::exchange(record_, nullptr)));
  seat_.rest();
}

/// Returns whether a request has begun. The line break that some clients send after a body begins
/// none, so the connection stays idle.
inline asio::awaitable<bool> connection::wait_for_request() {
  set_deadline(steady_clock::now() + limits_.idle);
  while (true) {
    input_.consume(std::min(unread().find_first_not_of("\r\n"), input_.size()));
    if (input_.size() > 0) {
      co_return true;
    }
    input_.shrink_to_fit();
    // Without a local variable, g++ 12 miscompiles a coroutine that awaits in a condition.
    const bool is_open = co_await receive(small_read_bytes);
    if (!is_open) {
      co_return false;
    }
  }
}

/// Returns when the reader is done, the client has left, or its time is up.
inline asio::awaitable<void> connection::read_request(request_reader& reader) {
  const time_point start = steady_clock::now();
  std::size_t used_bytes = 0;
  bool is_judged = false;
  bool has_continued = false;
  while (true) {
    const std::size_t used = reader.feed(unread(), steady_clock::now());
    input_.consume(used);
    used_bytes += used;
    if (!is_judged && reader.has_head() && !reader.refusal()) {
      is_judged = true;
      if (auto refusal = host_.door.judge(reader.request(), reader.done(), seat_)) {
        reader.refuse(std::move(*refusal));
      }
    }
    if (reader.done()) {
      break;
    }
    if (!has_continued && reader.expects_continue()) {
      has_continued = true;
      co_await send("HTTP/1.1 100 Continue\r\n\r\n");
    }
    // Framing and padding earn no time past that of the largest body.
    const std::size_t earned = std::min(used_bytes, reader.max_body_bytes());
    set_deadline(start + limits_.sending +
                 std::chrono::seconds(earned / limits_.slowest_bytes_per_second));
    if (!co_await receive(large_read_bytes)) {
      co_return;
    }
  }
  if (input_.size() == 0) {
    input_.shrink_to_fit();
  }
}

/// Returns whether the whole reply went out.
inline asio::awaitable<bool> connection::send_reply(reply_framer& framer) {
  // `||` waits on for its other side when one throws, so this side must return.
  try {
    while (true) {
      reply_part part = exchange_->poll();
      if (part.empty()) {
        set_deadline(never);
        wakeup_.expires_at(exchange_->next_poll());
        co_await wakeup_.async_wait(with_error_code);
        continue;
      }
      if (part.head) {
        complete_head(*part.head, framer);
      }
      const std::string bytes = framer.frame(part);
      const bool sent = co_await send(bytes);
      if (!sent || part.last) {
        record_->is_sent = sent;
        co_return sent;
      }
    }
  } catch (const std::exception&) {
    co_return false;
  }
}

inline void connection::complete_head(reply_head& head, reply_framer& framer) {
  record_->status = head.status;
  if (record_->id.empty()) {
    record_->id = random_id("req-");
    head.headers.push_back({"X-Request-Id", record_->id});
  }
  // The client's next connection may reach a server that is staying.
  if (host_.door.phase() != server_phase::serving) {
    framer.end_connection();
  }
}

/// A close shows only behind the bytes that came before it, so this keeps reading. What it reads
/// stays in `input_` for the next request. More than one request's worth counts as a close, and so
/// does more than the bodies' budget has room for.
inline asio::awaitable<void> connection::watch_for_close() {
  std::shared_ptr<void> share;
  while (input_.size() <= limits_.header_bytes + limits_.body_bytes) {
    if (input_.size() > limits_.header_bytes && !host_.bodies.resize(share, input_.capacity())) {
      co_return;
    }
    const auto [failure, size] = co_await transport_.read_some(input_.prepare(small_read_bytes));
    input_.commit(size);
    if (failure) {
      co_return;
    }
  }
}

/// Closing a socket with unread input resets it, and the client may then lose its reply.
inline asio::awaitable<void> connection::linger() {
  bool open = transport_.end_sending();
  set_deadline(steady_clock::now() + linger_time);
  while (open) {
    input_.clear();
    open = co_await receive(large_read_bytes);
  }
}

inline asio::awaitable<bool> connection::receive(std::size_t max_bytes) {
  if (past_deadline()) {
    co_return false;
  }
  const auto [failure, size] = co_await transport_.read_some(input_.prepare(max_bytes));
  input_.commit(size);
  co_return !failure;
}

inline asio::awaitable<bool> connection::send(std::string_view bytes) {
  while (!bytes.empty()) {
    set_deadline(steady_clock::now() + limits_.stalled_reader);
    const auto [failure, size] = co_await transport_.write_some(bytes);
    if (failure) {
      co_return false;
    }
    bytes.remove_prefix(size);
  }
  co_return true;
}

inline exchange_context connection::make_context() {
  const auto runner_on = [](asio::thread_pool& pool) -> job_runner {
    return [&pool](std::function<void()> job) { asio::post(pool, std::move(job)); };
  };
  return {.wake = [&wakes = host_.wakes, weak = weak_from_this()] { wakes.push(weak); },
          .run_in_background = runner_on(host_.pools.background),
          .run_slow_job = runner_on(host_.pools.slow),
          .run_adapter_job = runner_on(host_.pools.adapters),
          .record = record_};
}

/// Every write moves the deadline. Moving it later leaves the timer alone, so that costs nothing.
inline void connection::set_deadline(time_point deadline) {
  deadline_ = std::min(deadline, stop_deadline_);
  if (deadline_ < alarm_.expiry()) {
    arm_alarm();
  }
}

inline void connection::arm_alarm() {
  alarm_.expires_at(deadline_);
  alarm_.async_wait([weak = weak_from_this()](boost::system::error_code cancelled) {
    const auto self = weak.lock();
    if (cancelled || !self) {
      return;
    }
    if (self->past_deadline()) {
      self->alarm_.expires_at(never);
      self->transport_.cancel();
    } else {
      self->arm_alarm();
    }
  });
}

}  // namespace troupe
