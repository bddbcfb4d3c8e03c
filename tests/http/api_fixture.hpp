#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "http/field.hpp"
#include "http/router.hpp"
#include "tests/http/fake_service.hpp"

namespace troupe::test {

constexpr std::string_view chat_path = "/v1/chat/completions";
constexpr std::string_view completion_path = "/v1/completions";

/// A member of a JSON object, as compact JSON.
inline std::string member(std::string_view object, std::string_view key) {
  return json_document(object).root()[key].to_json();
}

/// A member of the error in a reply.
inline std::string error_member(const reply_part& reply, std::string_view key) {
  return member(member(reply.body, "error"), key);
}

/// The router without sockets or threads. Background jobs wait until the test polls.
struct api_fixture {
  explicit api_fixture(const std::vector<std::string>& keys = {},
                       std::vector<std::string> origins = {})
      : routes(service, {key_ring(keys), cors_policy(std::move(origins))}) {}

  std::unique_ptr<exchange> begin(std::string_view method, std::string_view path,
                                  std::string body = "", header_list headers = {}) {
    const std::size_t mark = std::min(path.find('?'), path.size());
    http_request request{std::string(method), std::string(path.substr(0, mark)), std::move(headers),
                         std::move(body), arrival};
    request.query = path.substr(std::min(mark + 1, path.size()));
    return routes.begin(std::move(request), context);
  }

  /// Polls as a connection would: until there is something to send, or nothing more can happen.
  reply_part poll(exchange& open) {
    reply_part part = open.poll();
    while (part.empty() && !(jobs.empty() && slow_jobs.empty())) {
      for (auto* waiting : {&jobs, &slow_jobs}) {
        std::ranges::for_each(std::exchange(*waiting, {}), [](const auto& job) { job(); });
      }
      part = open.poll();
    }
    return part;
  }

  reply_part call(std::string_view method, std::string_view path, std::string body = "",
                  header_list headers = {}) {
    return poll(*begin(method, path, std::move(body), std::move(headers)));
  }

  /// Takes a valid request as far as its stream, which is then `last_stream()`.
  std::unique_ptr<exchange> open(std::string_view path, std::string body,
                                 header_list headers = {}) {
    auto opened = begin("POST", path, std::move(body), std::move(headers));
    if (const reply_part early = poll(*opened); !early.empty()) {
      throw error("the request got an early reply: " + early.body);
    }
    return opened;
  }

  fake_stream& last_stream() { return service.stream(service.opened() - 1); }

  fake_service service;
  router routes;
  time_point arrival = time_point(std::chrono::hours(5));
  int wakes = 0;
  std::vector<std::function<void()>> jobs;
  std::vector<std::function<void()>> slow_jobs;
  exchange_context context{
      [this] { ++wakes; }, [this](std::function<void()> job) { jobs.push_back(std::move(job)); },
      [this](std::function<void()> job) { slow_jobs.push_back(std::move(job)); },
      [this](std::function<void()> job) { slow_jobs.push_back(std::move(job)); }};
};

}  // namespace troupe::test
