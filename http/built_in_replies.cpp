#include "http/built_in_replies.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "http/built_in_files.hpp"

namespace troupe {
namespace {

struct file_kind {
  std::string_view ending;
  const char* content_type;
};

/// JSON is not among them, since the API's description needs a key.
constexpr auto page_kinds = std::to_array<file_kind>({
    {".html", "text/html; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".svg", "image/svg+xml"},
});

/// The page can reach this server alone, and has no way to turn text into markup. `data:` is for
/// the images that the user attaches.
constexpr const char* page_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

}  // namespace

reply_part page_file_reply(std::string_view name) {
  const auto* const kind = std::ranges::find_if(
      page_kinds, [&](const file_kind& each) { return name.ends_with(each.ending); });
  const std::optional<std::string_view> contents = find_built_in_file(name);
  if (kind == page_kinds.end() || !contents) {
    throw error(error_kind::not_found, fmt::format("the web page has no file '{}'", excerpt(name)));
  }
  reply_part reply = whole_reply(200, kind->content_type, std::string(*contents));
  header_list& headers = reply.head->headers;
  headers.push_back({"Content-Security-Policy", page_policy});
  headers.push_back({"X-Content-Type-Options", "nosniff"});
  headers.push_back({"Referrer-Policy", "no-referrer"});
  // Modules of two releases would not fit each other.
  headers.push_back({"Cache-Control", "no-cache"});
  return reply;
}

reply_part openapi_reply() {
  return json_reply(std::string(find_built_in_file("openapi.json").value()));
}

}  // namespace troupe
