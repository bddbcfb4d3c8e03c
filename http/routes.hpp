#pragma once

// Every route of the API, and what begins its exchange.

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "http/generation_exchange.hpp"
#include "http/model_set.hpp"
#include "http/responses/store.hpp"
#include "http/server_metrics.hpp"
#include "http/shared_budget.hpp"

namespace troupe {

/// Each holds a context, a block and two pieces for as long as its client takes. Past it: 429.
constexpr std::size_t max_open_exports = 64;
/// Each holds its tokens and two pieces for as long as its caller takes. Past it: 429.
constexpr std::size_t max_open_prefills = 128;

/// What a route works with.
struct route_call {
  http_request request;
  std::string id;  ///< The decoded part of the path that the route's placeholder stands for.
  const exchange_context& context;
  const model_set& models;
  open_requests& registry;
  shared_budget& exports;
  shared_budget& prefills;
  response_store& responses;
  std::int64_t started_unix_seconds;
  const std::string& kv_secret;
  const server_metrics& metrics;
};

struct route {
  std::string_view method;
  /// `{id}` stands for any text that is not empty, and `{segment}` for such text without slashes.
  std::string_view pattern;
  std::unique_ptr<exchange> (*begin)(route_call&);
  bool needs_key = true;

  /// The `route_call::id` of a path that fits.
  std::string id_in(std::string_view path) const;
};

/// http/openapi.json has to describe just these.
std::span<const route> all_routes();

/// Null if there is none.
const route* find_route(const http_request& request);
/// The 404 or the 405 for that case.
reply_part no_route_reply(const http_request& request);

/// Whether the request's route needs no key.
bool is_open_to_all(const http_request& head);
bool is_import(const http_request& request);

}  // namespace troupe
