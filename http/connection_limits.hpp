#pragma once

#include <chrono>
#include <cstddef>

#include "base/time.hpp"

namespace troupe {

/// What connections may cost. Each limit lies well above what real clients bring.
struct connection_limits {
  /// The request line and all headers. Past it: 431.
  std::size_t header_bytes = std::size_t{32} << 10;
  /// Holds a prompt of two million tokens. Only an import may bring more. Past it: 413.
  std::size_t body_bytes = std::size_t{16} << 20;
  /// Of all connections' bodies that are being read or wait to be parsed. Past it: 429.
  std::size_t all_bodies_bytes = std::size_t{1} << 30;
  /// So many more may be open than may have a request, for probes and for refusals.
  std::size_t spare_connections = 128;

  /// For TLS's handshake, from when the connection is accepted.
  duration handshake = std::chrono::seconds(10);
  /// A request has this long from its first byte, and a second more for each
  /// `slowest_bytes_per_second` that it sends. Past it: 408.
  duration sending = std::chrono::seconds(60);
  std::size_t slowest_bytes_per_second = std::size_t{16} << 10;

  /// A client that takes nothing of its reply for this long is dropped.
  duration stalled_reader = std::chrono::minutes(10);
  /// Longer than clients' pools keep a connection, so that they never reuse one as it closes.
  duration idle = std::chrono::seconds(180);
};

}  // namespace troupe
