#include "http/cors_policy.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/ascii.hpp"
#include "base/excerpt.hpp"
#include "http/error_reply.hpp"

namespace troupe {
namespace {

bool is_local(std::string_view origin) {
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) {
    return false;
  }
  std::string_view host = origin.substr(origin.find("//") + 2);
  if (const auto colon = host.find_last_not_of("0123456789");
      colon != std::string_view::npos && host[colon] == ':') {
    host = host.substr(0, colon);
  }
  return host == "localhost" || host == "127.0.0.1" || host == "[::1]";
}

/// Whether the page came from this server, under whatever name and scheme a proxy gives it.
bool is_own(std::string_view origin, const http_request& request) {
  const std::size_t mark = origin.find("://");
  return mark != std::string_view::npos &&
         equal_ignoring_case(origin.substr(mark + 3), find_header(request.headers, "Host"));
}

bool lists(const std::vector<std::string>& entries, std::string_view name) {
  return std::ranges::any_of(entries, [&](const std::string& entry) {
    return entry == "*" || equal_ignoring_case(entry, name);
  });
}

std::string spelled(const std::vector<std::string>& entries, const char* for_any) {
  std::string text;
  for (const std::string& entry : entries) {
    text += text.empty() ? entry : ", " + entry;
  }
  return lists(entries, "*") ? for_any : text;
}

std::optional<std::string_view> first_forbidden_header(std::string_view asked,
                                                       const std::vector<std::string>& allowed) {
  // As in vLLM, these need no entry.
  static const std::vector<std::string> usual{"Accept", "Accept-Language", "Content-Language",
                                              "Content-Type"};
  while (!asked.empty()) {
    const std::string_view entry = asked.substr(0, asked.find(','));
    asked.remove_prefix(std::min(entry.size() + 1, asked.size()));
    if (const auto name = trim_space(entry); !lists(usual, name) && !lists(allowed, name)) {
      return name;
    }
  }
  return std::nullopt;
}

reply_part preflight_refusal(std::string_view name, std::string_view flag) {
  return refusal_reply(403, "origin_not_allowed",
                       fmt::format("pages may not use {}; add it to {}", in_quotes(name), flag));
}

reply_part origin_refusal(std::string_view origin) {
  return refusal_reply(
      403, "origin_not_allowed",
      fmt::format("pages on '{}' may not call this server; add it to --allowed-origins",
                  excerpt(origin)));
}

}  // namespace

cors_policy::cors_policy(std::vector<std::string> allowed_origins, cors_rules cors)
    : allowed_origins_(std::move(allowed_origins)), cors_(std::move(cors)) {
  for (std::string& origin : allowed_origins_) {
    // An address copied from a browser ends with a slash, and an Origin header never does.
    if (origin.ends_with('/')) {
      origin.pop_back();
    }
  }
}

std::optional<reply_part> cors_policy::check_origin(const http_request& request) const {
  const std::string_view origin = find_header(request.headers, "Origin");
  // A page needs a preflight to send JSON. What sends it without one is an extension or an app.
  if (request.method != "POST" || origin.empty() || allows(origin) || is_own(origin, request) ||
      has_content_type(request, "application/json")) {
    return std::nullopt;
  }
  return origin_refusal(origin);
}

std::optional<reply_part> cors_policy::answer_preflight(const http_request& request) const {
  const std::string_view origin = find_header(request.headers, "Origin");
  if (request.method != "OPTIONS" || origin.empty()) {
    return std::nullopt;
  }
  if (!allows(origin)) {
    return origin_refusal(origin);
  }
  // A wildcard would not cover Authorization, so the answer names the headers that were asked for.
  const std::string_view asked = find_header(request.headers, "Access-Control-Request-Headers");
  const std::string_view method = find_header(request.headers, "Access-Control-Request-Method");
  if (!method.empty() && !lists(cors_.methods, method)) {
    return preflight_refusal(method, "--allowed-methods");
  }
  if (const auto name = first_forbidden_header(asked, cors_.headers)) {
    return preflight_refusal(*name, "--allowed-headers");
  }
  header_list headers{
      {"Access-Control-Allow-Methods", spelled(cors_.methods, "GET, HEAD, POST, DELETE")},
      {"Access-Control-Allow-Headers",
       is_safe_to_echo(asked) ? std::string(asked) : spelled(cors_.headers, "Authorization, *")},
      {"Access-Control-Max-Age", "600"}};
  return reply_part{.head = reply_head{200, std::move(headers)}, .last = true};
}

header_list cors_policy::cors_headers(const http_request& request) const {
  header_list headers{{"Vary", "Origin"}};
  if (const std::string_view origin = find_header(request.headers, "Origin"); allows(origin)) {
    headers.push_back({"Access-Control-Allow-Origin", std::string(origin)});
    headers.push_back(
        {"Access-Control-Expose-Headers", "Retry-After, X-Request-Id, x-should-retry"});
    if (cors_.allows_credentials) {
      headers.push_back({"Access-Control-Allow-Credentials", "true"});
    }
  }
  return headers;
}

bool cors_policy::allows(std::string_view origin) const {
  return is_safe_to_echo(origin) && (is_local(origin) || lists(allowed_origins_, origin));
}

}  // namespace troupe
