#include "http/routes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/excerpt.hpp"
#include "base/owned_id.hpp"
#include "base/version.hpp"
#include "engine/pooled_sequences.hpp"
#include "http/anthropic/requests.hpp"
#include "http/built_in_replies.hpp"
#include "http/contexts/answers.hpp"
#include "http/contexts/export_exchange.hpp"
#include "http/contexts/requests.hpp"
#include "http/json_writer.hpp"
#include "http/openai/adapters.hpp"
#include "http/openai/models.hpp"
#include "http/openai/requests.hpp"
#include "http/openai/tokenizing.hpp"
#include "http/pooling/requests.hpp"
#include "http/prefill_exchange.hpp"
#include "http/responses/requests.hpp"

namespace troupe {
namespace {

constexpr std::string_view contexts_path = "/v1/contexts";

std::unique_ptr<exchange> get_health(route_call& call) {
  if (std::string fault = call.models.fault(); !fault.empty()) {
    throw error(error_kind::unavailable, std::move(fault));
  }
  return reply_at_once(json_reply(R"({"status":"ok"})"));
}

std::unique_ptr<exchange> get_version(route_call& /*call*/) {
  std::string body;
  json_writer(body).begin_object().key("version").text(version()).end_object();
  return reply_at_once(json_reply(std::move(body)));
}

std::unique_ptr<exchange> get_metrics(route_call& call) {
  return reply_at_once(whole_reply(200, "text/plain; version=0.0.4; charset=utf-8",
                                   call.models.metrics() + call.metrics.text()));
}

std::unique_ptr<exchange> get_page_file(route_call& call) {
  return reply_at_once(page_file_reply(call.id.empty() ? "index.html" : call.id));
}

std::unique_ptr<exchange> get_openapi(route_call& /*call*/) {
  return reply_at_once(openapi_reply());
}

std::unique_ptr<exchange> get_models(route_call& call) {
  return reply_at_once(json_reply(list_models(call.models, call.started_unix_seconds)));
}

std::unique_ptr<exchange> get_model(route_call& call) {
  return reply_at_once(json_reply(
      show_model(call.models.named(call.id).service->model(), call.id, call.started_unix_seconds)));
}

std::unique_ptr<exchange> open_stream(const wire_format& format, route_call& call) {
  return std::make_unique<generation_exchange>(std::move(call.request), format, call.models,
                                               call.registry, call.context);
}

template <const wire_format& Format>
std::unique_ptr<exchange> pool(route_call& call) {
  return open_stream(Format, call);
}

std::unique_ptr<exchange> generate_in(const wire_format& format, route_call& call) {
  const auto read = [read_body = format.read](std::string_view body, const served_model& model,
                                              const std::string& reply_id) {
    check_generates(model);
    return read_body(body, model, reply_id);
  };
  return open_stream({format.id_prefix, read}, call);
}

template <const wire_format& Format>
std::unique_ptr<exchange> generate(route_call& call) {
  return generate_in(Format, call);
}

std::unique_ptr<exchange> add_response(route_call& call) {
  return generate_in(responses_format(call.responses, call.request.owner), call);
}

std::unique_ptr<exchange> get_response(route_call& call) {
  if (find_parameter(call.request.query, "stream") == "true") {
    throw error("'stream' is not supported for a stored response; leave it out", "stream");
  }
  return reply_at_once(
      json_reply(call.responses.response_json(owned_id(call.id, call.request.owner))));
}

std::unique_ptr<exchange> delete_response(route_call& call) {
  call.responses.remove(owned_id(call.id, call.request.owner));
  std::string body;
  json_writer writer(body);
  writer.begin_object().key("id").text(call.id);
  writer.raw(R"("object":"response","deleted":true)").end_object();
  return reply_at_once(json_reply(std::move(body)));
}

template <std::string (*Answer)(std::string_view body, const served_model& model,
                                const std::stop_token& abandoned)>
std::unique_ptr<exchange> compute(route_call& call) {
  return reply_from_stoppable_job(
      call.context,
      [request = std::move(call.request), &models = call.models](const std::stop_token& abandoned) {
        return json_reply(
            Answer(request.body, models.requested_in(request.body).service->model(), abandoned));
      });
}

template <std::string (*Answer)(std::string_view body, const model_set& models)>
std::unique_ptr<exchange> change_adapters(route_call& call) {
  return reply_from_job(call.context, call.context.run_adapter_job,
                        [request = std::move(call.request), &models = call.models] {
                          return whole_reply(200, "text/plain; charset=utf-8",
                                             Answer(request.body, models));
                        });
}

std::unique_ptr<exchange> cancel_requests(route_call& call) {
  const auto [first, end] = call.registry.equal_range(owned_id(call.id, call.request.owner));
  if (first == end) {
    throw error(
        error_kind::not_found,
        fmt::format("no open request has the id '{}'; it may have ended", excerpt(call.id)));
  }
  std::for_each(first, end, [](const auto& listing) { listing.second->cancel(); });
  std::string body;
  json_writer writer(body);
  writer.begin_object().key("id").text(call.id);
  writer.key("cancelled").integer(std::distance(first, end)).end_object();
  return reply_at_once(json_reply(std::move(body)));
}

context_call context_call_of(route_call& call) {
  return {std::move(call.request), std::move(call.id), &call.models};
}

template <std::string (*Answer)(const context_call&)>
std::unique_ptr<exchange> manage(route_call& call) {
  auto waiting = std::make_shared<context_call>(context_call_of(call));
  return reply_from_slow_job(call.context, [waiting = std::move(waiting)] {
    // The body and its share are free again before the client hears of the end.
    const context_call taken = std::move(*waiting);
    return json_reply(Answer(taken));
  });
}

std::unique_ptr<exchange> add_context(route_call& call) {
  return is_import(call.request) ? manage<answer_import>(call) : generate<context_format>(call);
}

std::unique_ptr<exchange> export_context(route_call& call) {
  std::shared_ptr<void> place = call.exports.take(1);
  if (!place) {
    throw error(error_kind::queue_full,
                fmt::format("{} exports are open already; try again shortly", max_open_exports));
  }
  return reply_with_export(context_call_of(call), std::move(place), call.context);
}

std::unique_ptr<exchange> read_for_peer(route_call& call) {
  std::shared_ptr<void> place = call.prefills.take(1);
  if (!place) {
    throw error(error_kind::queue_full,
                fmt::format("{} prefills are open already; try again shortly", max_open_prefills));
  }
  return reply_with_blocks(std::move(call.request), call.models, call.kv_secret, std::move(place),
                           call.context);
}

/// Probes and scrapers that were set up for vLLM bring no key, so their routes are open. So are
/// the page's files, since it is the page that asks for the key.
constexpr std::array routes{
    route{"POST", "/v1/chat/completions", generate<chat_format>},
    route{"POST", "/v1/completions", generate<completion_format>},
    route{"POST", "/v1/responses", add_response},
    route{"GET", "/v1/responses/{segment}", get_response},
    route{"DELETE", "/v1/responses/{segment}", delete_response},
    route{"POST", "/v1/messages", generate<messages_format>},
    route{"POST", "/v1/messages/count_tokens", compute<answer_count_tokens>},
    route{"POST", "/v1/embeddings", pool<embeddings_format>},
    route{"POST", "/v1/rerank", pool<rerank_format>},
    route{"POST", "/v2/rerank", pool<rerank_format>},
    route{"POST", "/rerank", pool<rerank_format>},
    route{"POST", "/v1/score", pool<pair_score_format>},
    route{"POST", "/score", pool<pair_score_format>},
    route{"POST", "/v1/requests/{id}/cancel", cancel_requests},
    route{"POST", contexts_path, add_context},
    route{"GET", contexts_path, manage<answer_list>},
    route{"GET", "/v1/contexts/{segment}", manage<answer_show>},
    route{"DELETE", "/v1/contexts/{segment}", manage<answer_delete>},
    route{"POST", "/v1/contexts/{segment}/fork", manage<answer_fork>},
    route{"POST", "/v1/contexts/{segment}/rewind", manage<answer_rewind>},
    route{"GET", "/v1/contexts/{segment}/content", export_context},
    route{"POST", prefill_path, read_for_peer},
    route{"GET", "/v1/models", get_models},
    route{"GET", "/v1/models/{id}", get_model},
    route{"POST", "/v1/load_lora_adapter", change_adapters<answer_load_adapter>},
    route{"POST", "/v1/unload_lora_adapter", change_adapters<answer_unload_adapter>},
    route{"POST", "/tokenize", compute<answer_tokenize>},
    route{"POST", "/detokenize", compute<answer_detokenize>},
    route{"GET", "/openapi.json", get_openapi},
    route{.method = "GET", .pattern = "/", .begin = get_page_file, .needs_key = false},
    route{.method = "GET", .pattern = "/web/{segment}", .begin = get_page_file, .needs_key = false},
    route{.method = "GET", .pattern = "/health", .begin = get_health, .needs_key = false},
    route{.method = "GET", .pattern = "/version", .begin = get_version, .needs_key = false},
    route{.method = "GET", .pattern = "/metrics", .begin = get_metrics, .needs_key = false},
};

/// If `path` fits `pattern`, the part that the placeholder stands for, which is empty without one.
std::optional<std::string_view> match(std::string_view pattern, std::string_view path) {
  const std::size_t start = pattern.find('{');
  if (start == std::string_view::npos) {
    return pattern == path ? std::optional<std::string_view>("") : std::nullopt;
  }
  const std::string_view suffix = pattern.substr(pattern.find('}') + 1);
  if (path.size() <= start + suffix.size() || !path.starts_with(pattern.substr(0, start)) ||
      !path.ends_with(suffix)) {
    return std::nullopt;
  }
  const std::string_view part = path.substr(start, path.size() - start - suffix.size());
  if (pattern.substr(start).starts_with("{segment}") && part.find('/') != std::string_view::npos) {
    return std::nullopt;
  }
  return part;
}

}  // namespace

std::string route::id_in(std::string_view path) const {
  return percent_decoded(match(pattern, path).value_or(""));
}

std::span<const route> all_routes() {
  return routes;
}

const route* find_route(const http_request& request) {
  const std::string_view method =
      request.method == "HEAD" ? "GET" : std::string_view(request.method);
  for (const route& candidate : routes) {
    if (candidate.method == method && match(candidate.pattern, request.path)) {
      return &candidate;
    }
  }
  return nullptr;
}

reply_part no_route_reply(const http_request& request) {
  std::string methods;
  for (const route& candidate : routes) {
    if (match(candidate.pattern, request.path)) {
      methods += methods.empty() ? "" : ", ";
      methods += candidate.method == "GET" ? "GET, HEAD" : candidate.method;
    }
  }
  const std::string path = excerpt(request.path);
  if (methods.empty()) {
    const char* hint =
        request.path.starts_with("/v1/") || request.path == "/v1"
            ? "for text, use /v1/chat/completions or /v1/completions"
            : "an OpenAI client's base URL ends with /v1, and /openapi.json lists the routes";
    return error_reply(
        {error_kind::not_found, fmt::format("there is no route '{}'; {}", path, hint)});
  }
  reply_part reply =
      refusal_reply(405, "method_not_allowed",
                    fmt::format("'{}' takes {}, not {}", path, methods, excerpt(request.method)));
  reply.head->headers.push_back({"Allow", std::move(methods)});
  return reply;
}

bool is_open_to_all(const http_request& head) {
  const route* const found = find_route(head);
  return found != nullptr && !found->needs_key;
}

bool is_import(const http_request& request) {
  return request.method == "POST" && request.path == contexts_path &&
         has_content_type(request, export_content_type);
}

}  // namespace troupe
