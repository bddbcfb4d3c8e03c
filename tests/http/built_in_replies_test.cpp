#include "http/built_in_replies.hpp"

#include <fmt/core.h>

#include <cctype>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>

#include "http/routes.hpp"
#include "tests/http/api_fixture.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// Such as "get /v1/models/{} with a key". The two sides name their placeholders differently.
std::string line_of(std::string_view method, std::string_view pattern, bool needs_key) {
  std::string line = fmt::format("{} {} {}", method, pattern, needs_key ? "with a key" : "open");
  std::ranges::transform(line, line.begin(), [](char letter) { return std::tolower(letter); });
  if (const std::size_t start = line.find('{'); start != std::string::npos) {
    line.erase(start + 1, line.find('}') - start - 1);
  }
  return line;
}

int status_of(const reply_part& reply) {
  return reply.head.value().status;
}

}  // namespace

TEST_CASE("the OpenAPI description has just the router's routes, and knows which are open") {
  std::set<std::string> routed;
  for (const auto& route : all_routes()) {
    routed.insert(line_of(route.method, route.pattern, route.needs_key));
  }
  std::set<std::string> described;
  const json_document description(openapi_reply().body);
  for (const auto& [path, operations] : description.root()["paths"].members(SIZE_MAX)) {
    for (const auto& [method, operation] : operations.members(SIZE_MAX)) {
      if (method != "parameters") {
        described.insert(line_of(method, path, !operation["security"].is_one_of("[[]]")));
      }
    }
  }
  CHECK(routed.contains("post /v1/contexts/{}/fork with a key"));
  CHECK(described == routed);
}

TEST_CASE("each of the page's files is served as it is, without a key and under a strict policy") {
  api_fixture api({"sesame"});
  for (const auto& entry : std::filesystem::directory_iterator("web")) {
    const std::string name = entry.path().filename();
    INFO(name);
    std::ifstream file(entry.path(), std::ios::binary);
    const reply_part reply = api.call("GET", "/web/" + name);
    CHECK(reply.body == std::string(std::istreambuf_iterator<char>(file), {}));
    const header_list& headers = reply.head.value().headers;
    CHECK(find_header(headers, "Content-Security-Policy").starts_with("default-src 'none';"));
    CHECK(find_header(headers, "X-Content-Type-Options") == "nosniff");
  }
  CHECK(api.call("GET", "/").body.starts_with("<!doctype html>"));
  CHECK(find_header(api.call("GET", "/web/main.js").head.value().headers, "Content-Type") ==
        "text/javascript; charset=utf-8");
}

TEST_CASE("the description needs a key, and the page's folder is no way around that") {
  api_fixture api({"sesame"});
  CHECK(status_of(api.call("GET", "/openapi.json")) == 401);
  CHECK(status_of(api.call("GET", "/openapi.json", "", {{"x-api-key", "sesame"}})) == 200);
  for (const char* name : {"openapi.json", "..%2Fopenapi.json", "openapi.json%00.js", "no.js"}) {
    CHECK(status_of(api.call("GET", fmt::format("/web/{}", name))) == 404);
  }
}

}  // namespace troupe::test
