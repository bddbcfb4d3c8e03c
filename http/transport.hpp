#pragma once

// Asio is slow to compile, so only server.cpp includes this file, and it holds its definitions.

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <functional>
#include <optional>
#include <tuple>

#include "http/tls.hpp"

namespace troupe {

namespace asio = boost::asio;

/// Makes an operation return its error instead of throwing it.
constexpr auto with_error_code = asio::as_tuple(asio::use_awaitable);

/// A client's bytes, with or without TLS. One read and one write may be open at a time.
class transport {
public:
  /// A failure, or the number of bytes.
  using transfer = asio::awaitable<std::tuple<boost::system::error_code, std::size_t>>;

  transport(asio::ip::tcp::socket socket, const tls_context* tls) : socket_(std::move(socket)) {
    boost::system::error_code ignored;
    socket_.set_option(asio::ip::tcp::no_delay(true), ignored);  // NOLINT(*-unused-return-value)
    peer_ = socket_.remote_endpoint(ignored).address().to_string();
    if (tls != nullptr) {
      socket_.non_blocking(true, ignored);  // NOLINT(*-unused-return-value)
      tls_.emplace(*tls, socket_.native_handle());
    }
  }

  asio::any_io_executor executor() { return socket_.get_executor(); }
  const std::string& peer() const { return peer_; }

  bool uses_tls() const { return tls_.has_value(); }
  bool has_met_plain_http() const { return tls_ && tls_->has_met_plain_http(); }
  void give_up_tls() { tls_.reset(); }

  transfer shake_hands() {
    return persist([this] { return tls_->shake_hands(); });
  }

  transfer read_some(asio::mutable_buffer into) {
    if (!tls_) {
      return socket_.async_read_some(into, with_error_code);
    }
    return persist(
        [this, into] { return tls_->read({static_cast<char*>(into.data()), into.size()}); });
  }

  transfer write_some(std::string_view bytes) {
    if (!tls_) {
      return socket_.async_write_some(asio::buffer(bytes), with_error_code);
    }
    return persist([this, bytes] { return tls_->write(bytes); });
  }

  /// Makes the open operations fail.
  void cancel() {
    ++cancellations_;
    socket_.cancel();
  }

  /// Returns whether the client is still there. What is read afterwards is not decrypted.
  bool end_sending() {
    if (tls_) {
      tls_->announce_end();
      tls_.reset();
    }
    boost::system::error_code failure;
    socket_.shutdown(asio::socket_base::shutdown_send, failure);  // NOLINT(*-unused-return-value)
    return !failure;
  }

private:
  transfer persist(std::function<tls_step()> attempt);

  asio::ip::tcp::socket socket_;
  std::string peer_;
  std::optional<tls_session> tls_;
  /// Cancelling the socket misses an operation of TLS that is between two waits.
  unsigned cancellations_ = 0;
};

inline transport::transfer transport::persist(std::function<tls_step()> attempt) {
  const unsigned cancellations_before = cancellations_;
  // An attempt that succeeds at once would otherwise give no other connection a turn.
  co_await asio::post(executor(), asio::use_awaitable);
  boost::system::error_code failure;
  while (!failure && cancellations_ == cancellations_before) {
    const tls_step step = attempt();
    if (step.result == tls_step::outcome::done) {
      co_return std::tuple(failure, step.size_bytes);
    }
    if (step.result == tls_step::outcome::failed) {
      break;
    }
    const auto event = step.result == tls_step::outcome::needs_input
                           ? asio::socket_base::wait_read
                           : asio::socket_base::wait_write;
    const auto waited = co_await socket_.async_wait(event, with_error_code);
    failure = std::get<0>(waited);
  }
  failure = asio::error::connection_aborted;
  co_return std::tuple(failure, std::size_t{0});
}

}  // namespace troupe
