#include "workers/line.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.hpp"

namespace troupe {
namespace {

/// Whether a call that gave this may be followed by another.
bool goes_on(ssize_t moved, const line::delay_handler& on_delay) {
  if (moved >= 0) {
    return moved > 0;
  }
  const int cause = errno;
  if (cause == EAGAIN && on_delay) {
    on_delay();
  }
  return cause == EAGAIN || cause == EINTR;
}

}  // namespace

std::pair<line, descriptor> line::make_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw error(error_kind::unavailable,
                "cannot connect to a worker: " + std::generic_category().message(errno));
  }
  const timeval second{.tv_sec = 1};
  for (const int timeout : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(ends[0], SOL_SOCKET, timeout, &second, sizeof second);
  }
  return {line(descriptor(ends[0])), descriptor(ends[1])};
}

bool line::send(const wire_writer& message, const delay_handler& on_delay) {
  const std::size_t size = message.bytes().size();
  std::array<std::span<const std::byte>, 2> parts{std::as_bytes(std::span(&size, 1)),
                                                  message.bytes()};
  while (!parts[0].empty() || !parts[1].empty()) {
    std::array<iovec, 2> pieces{};
    std::ranges::transform(parts, pieces.begin(), [](std::span<const std::byte> part) {
      return iovec{const_cast<std::byte*>(part.data()), part.size()};
    });
    const msghdr header{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
    const ssize_t sent = sendmsg(socket_.number(), &header, MSG_NOSIGNAL);
    if (!goes_on(sent, on_delay)) {
      return false;
    }
    std::size_t left = std::max<ssize_t>(sent, 0);
    for (std::span<const std::byte>& part : parts) {
      const std::size_t gone = std::min(left, part.size());
      part = part.subspan(gone);
      left -= gone;
    }
  }
  return true;
}

std::optional<wire_reader> line::receive(const delay_handler& on_delay) {
  std::size_t size = 0;
  if (!receive_bytes(std::as_writable_bytes(std::span(&size, 1)), on_delay)) {
    return std::nullopt;
  }
  std::vector<std::byte> bytes(size);
  if (!receive_bytes(bytes, on_delay)) {
    return std::nullopt;
  }
  return wire_reader(std::move(bytes));
}

void line::hang_up() {
  shutdown(socket_.number(), SHUT_RDWR);
}

bool line::receive_bytes(std::span<std::byte> into, const delay_handler& on_delay) {
  while (!into.empty()) {
    const ssize_t received = recv(socket_.number(), into.data(), into.size(), 0);
    if (!goes_on(received, on_delay)) {
      return false;
    }
    into = into.subspan(std::max<ssize_t>(received, 0));
  }
  return true;
}

}  // namespace troupe
