#pragma once

#include <curl/curl.h>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/descriptor.hpp"
#include "base/time.hpp"
#include "client/client_failure.hpp"
#include "client/server_url.hpp"

namespace troupe {

struct transfer_handlers {
  /// Takes the body of a reply of status 2xx. False ends the transfer, which counts as no failure.
  std::function<bool(std::string_view)> on_piece;
  std::function<void(std::optional<client_failure>)> on_end;
};

/// Any number of HTTP requests at once, on the calling thread. Each has a connection to itself,
/// which a later one reuses. A turn costs time only for the connections on which something happens.
class transfer_pool {
public:
  /// `timeout` bounds each whole request; 0 is no bound.
  transfer_pool(const std::string& api_key, std::chrono::seconds timeout);
  transfer_pool(const transfer_pool&) = delete;
  transfer_pool& operator=(const transfer_pool&) = delete;
  ~transfer_pool();

  /// POSTs `body` as JSON, or GETs if it is empty. The handlers run within `turn`.
  void start(const server_url& url, std::string body, transfer_handlers handlers);

  /// Waits until something happens, a signal comes or `patience` is over, and runs the handlers.
  void turn(duration patience = longest_turn);

  /// Closes the connections of all open requests, whose handlers never run again.
  void abandon();

  std::size_t open_count() const { return open_.size(); }

  /// So soon does a caller notice even a signal that came just before its turn.
  static constexpr duration longest_turn = std::chrono::milliseconds(100);

private:
  struct transfer;

  static int on_socket(CURL* handle, curl_socket_t socket, int wish, void* pool, void* note);
  static int on_timer(CURLM* multi, long delay_ms, void* pool);
  void act(curl_socket_t socket, int events);
  void end_finished();

  std::chrono::seconds timeout_;
  descriptor epoll_;
  std::optional<time_point> timer_;
  curl_slist* headers_ = nullptr;
  CURLM* multi_ = nullptr;
  std::unordered_map<CURL*, std::unique_ptr<transfer>> open_;
};

}  // namespace troupe
