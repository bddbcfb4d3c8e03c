#include "http/error_reply.hpp"

#include <fmt/core.h>

#include "base/log.hpp"
#include "http/json_writer.hpp"

namespace troupe {
namespace {

constexpr std::string_view invalid_request = "invalid_request_error";

struct error_class {
  int status = 0;
  std::string_view type;
  std::string_view code;
};

error_class classify(const error_info& failure) {
  switch (failure.kind) {
    case error_kind::invalid_input:
      return {400, invalid_request, ""};
    case error_kind::context_length:
      return {400, invalid_request, "context_length_exceeded"};
    case error_kind::not_found:
      return {404, invalid_request, failure.param == "model" ? "model_not_found" : "not_found"};
    case error_kind::conflict:
      return {409, invalid_request, "conflict"};
    case error_kind::queue_full:
      return {429, "rate_limit_error", "queue_full"};
    case error_kind::timeout:
      return {408, "timeout_error", "timeout"};
    case error_kind::cancelled:
      return {499, "cancelled_error", "cancelled"};
    case error_kind::unavailable:
      return {503, "server_error", "unavailable"};
    case error_kind::internal:
      break;
  }
  return {500, "server_error", "internal_error"};
}

std::string to_json(const error_class& kind, std::string_view message, std::string_view param) {
  std::string out;
  json_writer writer(out);
  const auto text_or_null = [&](std::string_view key, std::string_view value) {
    value.empty() ? writer.key(key).null() : writer.key(key).text(value);
  };
  writer.begin_object().key("error").begin_object();
  writer.key("message").text(message).key("type").text(kind.type);
  text_or_null("param", param);
  text_or_null("code", kind.code);
  writer.end_object().end_object();
  return out;
}

}  // namespace

std::string error_json(const error_info& failure) {
  return to_json(classify(failure), failure.message, failure.param);
}

std::string_view error_name(const error_info& failure) {
  const error_class kind = classify(failure);
  return kind.code.empty() ? kind.type : kind.code;
}

reply_part error_reply(const error_info& failure) {
  reply_part reply = json_reply(error_json(failure), classify(failure).status);
  if (failure.kind == error_kind::queue_full || failure.kind == error_kind::unavailable) {
    reply.head->headers.push_back({"Retry-After", "1"});
  }
  // OpenAI's clients would retry a 408, although the caller itself asked for this end, and a 409,
  // which would append to a context that is no longer the one that they meant.
  if (failure.kind == error_kind::timeout || failure.kind == error_kind::cancelled ||
      failure.kind == error_kind::conflict) {
    reply.head->headers.push_back({"x-should-retry", "false"});
  }
  return reply;
}

reply_part refusal_reply(int status, std::string_view code, std::string_view message) {
  return json_reply(to_json({status, invalid_request, code}, message, ""), status);
}

error_info describe(const std::exception& caught) {
  if (const auto* expected = dynamic_cast<const error*>(&caught)) {
    return expected->info();
  }
  log_error(fmt::format("a request failed unexpectedly: {}", caught.what()));
  return {error_kind::internal, "the server failed on this request; its log has the cause"};
}

}  // namespace troupe
