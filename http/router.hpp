#pragma once

#include <memory>

#include "actors/generation_service.hpp"
#include "http/access_policy.hpp"
#include "http/exchange.hpp"
#include "http/generation_exchange.hpp"
#include "http/model_set.hpp"
#include "http/request_reader.hpp"
#include "http/responses/store.hpp"
#include "http/server_metrics.hpp"
#include "http/shared_budget.hpp"

namespace troupe {

struct route;

/// The API without its sockets. It lives on the I/O thread, and outlives its exchanges.
class router {
public:
  router(model_set models, access_policy access, std::string kv_secret = {});

  /// A request that fails gets an exchange too, which replies with the error.
  std::unique_ptr<exchange> begin(http_request request, const exchange_context& context);

  /// For a request that could not be read in full, and so cannot begin.
  std::unique_ptr<exchange> refuse(const http_request& head, reply_part refusal);

  /// A `large_body_policy`: only an import, from a caller who may make one, gets more room.
  body_allowance allow_large_body(const http_request& head, std::optional<std::size_t> size_bytes);

  /// What every reply to `request` carries beside its own headers.
  header_list common_headers(const http_request& request) const;

private:
  std::unique_ptr<exchange> dispatch(http_request request, const route* found,
                                     const exchange_context& context);

  model_set models_;
  access_policy access_;
  std::string kv_secret_;
  open_requests open_requests_;
  std::int64_t started_unix_seconds_;
  std::size_t max_import_bytes_;
  shared_budget import_bytes_;
  shared_budget exports_;
  shared_budget prefills_;
  response_store responses_;
  server_metrics metrics_;
};

}  // namespace troupe
