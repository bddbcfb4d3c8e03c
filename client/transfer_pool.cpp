#include "client/transfer_pool.hpp"

#include <fmt/core.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <system_error>

#include "base/assert.hpp"
#include "base/version.hpp"
#include "client/replies.hpp"

namespace troupe {
namespace {

constexpr long connect_seconds = 30;
constexpr std::size_t max_refusal_bytes = 64 << 10;

}  // namespace

struct transfer_pool::transfer {
  std::unique_ptr<CURL, void (*)(CURL*)> handle{curl_easy_init(), curl_easy_cleanup};
  std::string body;
  transfer_handlers handlers;
  std::string refusal;
  bool is_left = false;       ///< By its handler's wish.
  std::exception_ptr thrown;  ///< No exception may pass through libcurl's C frames.

  long info(CURLINFO which) const {
    long value = 0;
    curl_easy_getinfo(handle.get(), which, &value);
    return value;
  }

  bool receive(std::string_view piece) {
    if (info(CURLINFO_RESPONSE_CODE) / 100 != 2) {
      refusal += piece;
      return refusal.size() < max_refusal_bytes;
    }
    is_left = !handlers.on_piece(piece);
    return !is_left;
  }

  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t count, void* context) {
    auto& self = *static_cast<transfer*>(context);
    try {
      return self.receive({data, count}) ? count : 0;
    } catch (...) {
      self.thrown = std::current_exception();
      return 0;
    }
  }

  std::optional<client_failure> failure(CURLcode code) const {
    const long status = info(CURLINFO_RESPONSE_CODE);
    if (status >= 300) {
      return client_failure{fmt::format("HTTP {}", status), message_in_refusal(refusal), status};
    }
    if (code == CURLE_OK || is_left) {
      return std::nullopt;
    }
    if (code == CURLE_OPERATION_TIMEDOUT) {
      return client_failure{"timed out", "", status};
    }
    const auto number = static_cast<int>(info(CURLINFO_OS_ERRNO));
    const bool is_system = number != 0 && code == CURLE_COULDNT_CONNECT;
    const bool was_connected = status != 0 || info(CURLINFO_REQUEST_SIZE) > 0;
    return client_failure{
        was_connected ? "connection lost" : "cannot connect",
        is_system ? std::generic_category().message(number) : curl_easy_strerror(code), status,
        code == CURLE_PEER_FAILED_VERIFICATION};
  }
};

transfer_pool::transfer_pool(const std::string& api_key, std::chrono::seconds timeout)
    : timeout_(timeout), epoll_(epoll_create1(EPOLL_CLOEXEC)), multi_(curl_multi_init()) {
  TROUPE_ASSERT(epoll_.number() >= 0 && multi_ != nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // A closed connection is an error of the write that meets it.
  const auto add_header = [&](const std::string& line) {
    headers_ = curl_slist_append(headers_, line.c_str());
  };
  add_header("Content-Type: application/json");
  add_header("Expect:");  // Spares a round trip before a large body.
  add_header(fmt::format("User-Agent: troupe/{}", version()));
  if (!api_key.empty()) {
    add_header("Authorization: Bearer " + api_key);
  }
  curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, on_socket);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, on_timer);
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
}

transfer_pool::~transfer_pool() {
  abandon();
  curl_multi_cleanup(multi_);
  curl_slist_free_all(headers_);
}

void transfer_pool::start(const server_url& url, std::string body, transfer_handlers handlers) {
  auto made = std::make_unique<transfer>();
  made->body = std::move(body);
  made->handlers = std::move(handlers);
  CURL* const handle = made->handle.get();
  TROUPE_ASSERT(handle != nullptr);
  curl_easy_setopt(handle, CURLOPT_URL, url.text().c_str());
  if (url.is_loopback) {
    curl_easy_setopt(handle, CURLOPT_PROXY, "");  // A proxy would look on its own host.
  }
  if (const char* file = std::getenv("SSL_CERT_FILE"); file != nullptr && *file != '\0') {
    curl_easy_setopt(handle, CURLOPT_CAINFO, file);
  }
  // Closing the connection is what cancels the work.
  curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, connect_seconds);
  curl_easy_setopt(handle, CURLOPT_TIMEOUT, static_cast<long>(timeout_.count()));
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers_);
  if (!made->body.empty()) {
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, made->body.c_str());
  }
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, transfer::on_body);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, made.get());
  open_.emplace(handle, std::move(made));
  curl_multi_add_handle(multi_, handle);
}

void transfer_pool::turn(duration patience) {
  if (timer_) {
    patience = std::min(patience, *timer_ - steady_clock::now());
  }
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(
      std::clamp(patience, duration::zero(), longest_turn));
  std::array<epoll_event, 256> ready{};
  const int count =
      epoll_wait(epoll_.number(), ready.data(), ready.size(), static_cast<int>(wait.count()));
  for (int i = 0; i < count; ++i) {
    const auto flag = [&](unsigned ours, int curls) { return ready[i].events & ours ? curls : 0; };
    act(ready[i].data.fd,
        flag(EPOLLIN | EPOLLHUP | EPOLLERR, CURL_CSELECT_IN) | flag(EPOLLOUT, CURL_CSELECT_OUT));
  }
  if (timer_ && *timer_ <= steady_clock::now()) {
    timer_.reset();
    act(CURL_SOCKET_TIMEOUT, 0);
    // libcurl does not announce a timer again for which we came a moment too early.
    long delay_ms = -1;
    curl_multi_timeout(multi_, &delay_ms);
    on_timer(multi_, delay_ms, this);
  }
  end_finished();
}

void transfer_pool::abandon() {
  for (const auto& [handle, each] : open_) {
    curl_multi_remove_handle(multi_, handle);
  }
  open_.clear();
}

int transfer_pool::on_socket(CURL* /*handle*/, curl_socket_t socket, int wish, void* pool,
                             void* /*note*/) {
  const int epoll = static_cast<transfer_pool*>(pool)->epoll_.number();
  epoll_event event = {};
  event.data.fd = socket;
  event.events = (wish & CURL_POLL_IN ? EPOLLIN : 0U) | (wish & CURL_POLL_OUT ? EPOLLOUT : 0U);
  if (wish == CURL_POLL_REMOVE) {
    epoll_ctl(epoll, EPOLL_CTL_DEL, socket, nullptr);
  } else if (epoll_ctl(epoll, EPOLL_CTL_MOD, socket, &event) != 0) {
    epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event);
  }
  return 0;
}

int transfer_pool::on_timer(CURLM* /*multi*/, long delay_ms, void* pool) {
  std::optional<time_point>& timer = static_cast<transfer_pool*>(pool)->timer_;
  timer.reset();
  if (delay_ms >= 0) {
    timer = steady_clock::now() + std::chrono::milliseconds(delay_ms);
  }
  return 0;
}

void transfer_pool::act(curl_socket_t socket, int events) {
  int running = 0;
  curl_multi_socket_action(multi_, socket, events, &running);
}

void transfer_pool::end_finished() {
  int queued = 0;
  while (const CURLMsg* message = curl_multi_info_read(multi_, &queued)) {
    const CURLcode code = message->data.result;
    const std::unique_ptr<transfer> ended = std::move(open_.extract(message->easy_handle).mapped());
    curl_multi_remove_handle(multi_, ended->handle.get());
    if (ended->thrown) {
      std::rethrow_exception(ended->thrown);
    }
    ended->handlers.on_end(ended->failure(code));
  }
}

}  // namespace troupe
