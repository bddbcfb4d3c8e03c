#pragma once

#include <functional>
#include <optional>

#include "base/descriptor.hpp"
#include "workers/wire.hpp"

namespace troupe {

/// One end of a connection that carries whole messages. One thread at a time may use it.
class line {
public:
  /// Is called after each second in which nothing has moved, on the server's end only.
  using delay_handler = std::function<void()>;

  explicit line(descriptor socket) : socket_(std::move(socket)) {}

  /// The server's end, and the socket of the other. Throws `error`.
  static std::pair<line, descriptor> make_pair();

  // These two tell whether the line is still open.
  bool send(const wire_writer& message, const delay_handler& on_delay = {});
  std::optional<wire_reader> receive(const delay_handler& on_delay = {});

  /// Any thread may call. It ends the waits on both ends.
  void hang_up();

private:
  bool receive_bytes(std::span<std::byte> into, const delay_handler& on_delay);

  descriptor socket_;
};

}  // namespace troupe
