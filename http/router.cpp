#include "http/router.hpp"

#include <algorithm>
#include <ctime>

#include "engine/exports/reader.hpp"
#include "http/anthropic/errors.hpp"
#include "http/routes.hpp"

namespace troupe {
namespace {

/// The large bodies of imports share this much, or the room for one of the largest. Past it: 429.
constexpr std::size_t shared_import_bytes = std::size_t{1} << 30;

std::size_t largest_import_bytes(const model_set& models) {
  std::size_t largest = 0;
  for (const hosted_model& each : models.all()) {
    largest = std::max(largest, largest_export_bytes(each.service->model(),
                                                     each.service->contexts().quota_tokens()));
  }
  return largest;
}

/// Probes, scrapes and the page's files would drown the calls of the API, and are not counted.
std::unique_ptr<exchange> counted(std::unique_ptr<exchange> begun, const route* found,
                                  time_point arrival, server_metrics& metrics) {
  if (found == nullptr) {
    return metrics.count(std::move(begun), "other", "none", arrival);
  }
  return found->needs_key ? metrics.count(std::move(begun), found->method, found->pattern, arrival)
                          : std::move(begun);
}

}  // namespace

router::router(model_set models, access_policy access, std::string kv_secret)
    : models_(std::move(models)),
      access_(std::move(access)),
      kv_secret_(std::move(kv_secret)),
      started_unix_seconds_(std::time(nullptr)),
      max_import_bytes_(largest_import_bytes(models_)),
      import_bytes_(std::max(shared_import_bytes, max_import_bytes_)),
      exports_(max_open_exports),
      prefills_(max_open_prefills) {}

std::unique_ptr<exchange> router::begin(http_request request, const exchange_context& context) {
  const bool is_anthropic = is_messages_path(request.path);
  const route* const found = find_route(request);
  const time_point arrival = request.arrival;
  std::unique_ptr<exchange> begun;
  try {
    begun = dispatch(std::move(request), found, context);
  } catch (const std::exception& caught) {
    begun = reply_at_once(error_reply(describe(caught)));
  }
  begun = counted(std::move(begun), found, arrival, metrics_);
  return is_anthropic ? with_anthropic_errors(std::move(begun)) : std::move(begun);
}

std::unique_ptr<exchange> router::refuse(const http_request& head, reply_part refusal) {
  if (is_messages_path(head.path)) {
    refusal.body = anthropic_error_json(refusal);
  }
  // A head that never came in full has no time of arrival.
  return counted(reply_at_once(std::move(refusal)), find_route(head), steady_clock::now(),
                 metrics_);
}

body_allowance router::allow_large_body(const http_request& head,
                                        std::optional<std::size_t> size_bytes) {
  if (!is_import(head)) {
    return {};
  }
  if (auto refusal = access_.check(head)) {
    return {.refusal = std::move(refusal)};
  }
  body_allowance allowance{.max_bytes = max_import_bytes_};
  if (size_bytes > max_import_bytes_) {
    return allowance;
  }
  allowance.share = import_bytes_.take(size_bytes.value_or(max_import_bytes_));
  if (!allowance.share) {
    allowance.refusal = error_reply(
        {error_kind::queue_full, "other imports hold the memory for this one; try again shortly"});
  }
  return allowance;
}

header_list router::common_headers(const http_request& request) const {
  header_list headers = access_.pages.cors_headers(request);
  if (const auto id = find_header(request.headers, "X-Request-Id"); is_safe_to_echo(id)) {
    headers.push_back({"X-Request-Id", std::string(id)});
  }
  return headers;
}

std::unique_ptr<exchange> router::dispatch(http_request request, const route* found,
                                           const exchange_context& context) {
  if (auto preflight = access_.pages.answer_preflight(request)) {
    return reply_at_once(std::move(*preflight));
  }
  if (found == nullptr || found->needs_key) {
    // The doorkeeper has admitted most, but lets an OPTIONS pass that may be no preflight.
    if (auto refusal = access_.admit(request)) {
      return reply_at_once(std::move(*refusal));
    }
  }
  if (found == nullptr) {
    return reply_at_once(no_route_reply(request));
  }
  std::string id = found->id_in(request.path);
  route_call call{std::move(request),    std::move(id), context,   models_,
                  open_requests_,        exports_,      prefills_, responses_,
                  started_unix_seconds_, kv_secret_,    metrics_};
  return found->begin(call);
}

}  // namespace troupe
