#include "bench/stream_clients.hpp"

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <span>
#include <utility>

#include "base/error.hpp"
#include "base/keyed_random.hpp"

namespace troupe {
namespace {

constexpr int patience_ms = 10'000;
constexpr std::size_t read_bytes = std::size_t{64} << 10;

template <class Result>
Result checked(Result result, const char* what) {
  if (result < 0) {
    throw error(fmt::format("a client cannot {}: {}", what, std::strerror(errno)));
  }
  return result;
}

}  // namespace

stream_clients::stream_clients(std::uint16_t port, int count, std::vector<std::string> words,
                               bool streams)
    : words_(std::move(words)),
      clients_(count),
      buffer_(read_bytes),
      streams_(streams),
      poller_(checked(epoll_create1(0), "poll")) {
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  for (client& one : clients_) {
    one.socket = checked(socket(AF_INET, SOCK_STREAM, 0), "open a socket");
    checked(connect(one.socket, reinterpret_cast<const sockaddr*>(&address), sizeof address),
            "connect");
    epoll_event interest{.events = EPOLLIN, .data = {.ptr = &one}};
    checked(epoll_ctl(poller_, EPOLL_CTL_ADD, one.socket, &interest), "poll");
  }
}

stream_clients::~stream_clients() {
  for (const client& one : clients_) {
    close(one.socket);
  }
  close(poller_);
}

void stream_clients::run() {
  for (client& one : clients_) {
    ask(one);
  }
  std::array<epoll_event, 256> events{};
  while (open_answers_ > 0) {
    const int count = epoll_wait(poller_, events.data(), events.size(), patience_ms);
    if (count < 0 && errno == EINTR) {
      continue;
    }
    if (checked(count, "poll") == 0) {
      throw error(fmt::format("{} answers have stalled", open_answers_));
    }
    for (const epoll_event& event : std::span(events).first(count)) {
      receive(*static_cast<client*>(event.data.ptr));
    }
  }
}

/// Answers differ in length, so that requests come and go all the time.
void stream_clients::ask(client& one) {
  const std::uint64_t bits = mix_bits(++requests_);
  one.next_word = (bits >> 32) % words_.size();
  one.missing_tokens =
      shortest_answer + static_cast<int>(bits % (longest_answer - shortest_answer));
  const std::string body = fmt::format(
      R"({{"model":"bench","stream":{},"max_tokens":{},"logit_bias":{{"{}":1}},"messages":)"
      R"([{{"role":"user","content":"Tell story number {}, and take your time over it."}}]}})",
      streams_, one.missing_tokens, one.next_word, requests_);
  const std::string request = fmt::format(
      "POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\n"
      "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
      body.size(), body);
  checked(send(one.socket, request.data(), request.size(), MSG_NOSIGNAL), "send");
  ++open_answers_;
}

void stream_clients::receive(client& one) {
  const auto size = checked(recv(one.socket, buffer_.data(), buffer_.size(), 0), "receive");
  if (size == 0) {
    throw error("the server has closed a connection");
  }
  ++reads_;
  std::string_view rest(buffer_.data(), size);
  for (auto end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
    const std::string_view line = rest.substr(0, end);
    read_line(one, one.unfinished_line.empty() ? line : one.unfinished_line.append(line));
    one.unfinished_line.clear();
    rest.remove_prefix(end + 1);
  }
  one.unfinished_line += rest;
  if (!streams_ && one.unfinished_line.starts_with('{') &&
      one.unfinished_line.size() == one.body_bytes) {
    read_tokens(one, std::exchange(one.unfinished_line, {}), one.missing_tokens);
    end_answer(one);
  }
}

/// The server never cuts an event into chunks, so their sizes are just lines between the events.
void stream_clients::read_line(client& one, std::string_view line) {
  if (line.starts_with("data: {")) {
    read_tokens(one, line, 1);
  } else if (line == "data: [DONE]") {
    end_answer(one);
  } else if (constexpr std::string_view name = "Content-Length: "; line.starts_with(name)) {
    one.body_bytes = std::stoul(std::string(line.substr(name.size())));
  } else if (line.starts_with("HTTP/") && !line.starts_with("HTTP/1.1 200")) {
    throw error(fmt::format("the server has answered {}", line));
  }
}

void stream_clients::read_tokens(client& one, std::string_view reply, int count) {
  std::string expected = R"("content":")";
  for (int index = 0; index < count; ++index) {
    expected += words_[one.next_word++ % words_.size()];
  }
  expected += '"';
  if (memmem(reply.data(), reply.size(), expected.data(), expected.size()) == nullptr) {
    throw error(fmt::format("{} was due, but this came: {}", expected, reply));
  }
  one.missing_tokens -= count;
  received_tokens_ += count;
}

void stream_clients::end_answer(client& one) {
  if (one.missing_tokens != 0) {
    throw error(fmt::format("an answer has ended with {} tokens missing", one.missing_tokens));
  }
  --open_answers_;
  if (!is_stopping_) {
    ask(one);
  }
}

}  // namespace troupe
