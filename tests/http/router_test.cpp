#include <fmt/core.h>

#include "base/version.hpp"
#include "tests/http/api_fixture.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("models are listed and found under every name, slashes included") {
  api_fixture api;
  const json_document listing(api.call("GET", "/v1/models").body);
  const std::vector<field> models = listing.root()["data"].items(2);
  CHECK(models.at(0)["id"].text() == "org/model");
  CHECK(models.at(1)["root"].text() == "models/small");
  CHECK(api.call("GET", "/v1/models/org/model").body == models[0].to_json());
  CHECK(api.call("GET", "/v1/models/org%2Fmodel").body == models[0].to_json());

  for (const reply_part& reply : {api.call("GET", "/v1/models/other%FF%0"),
                                  api.call("POST", chat_path, R"({"model": "other"})"),
                                  api.call("POST", "/tokenize", R"({"model": "other"})")}) {
    CHECK(reply.head.value().status == 404);
    CHECK(error_member(reply, "code") == R"("model_not_found")");
    CHECK_THAT(error_member(reply, "message"), mentions("other"));
  }
}

TEST_CASE("tokenize and detokenize run in the background and undo each other") {
  api_fixture api;
  const auto pending = api.begin("POST", "/tokenize", R"({"prompt": "a b<end>"})");
  CHECK(pending->poll().empty());
  CHECK(api.poll(*pending).body ==
        R"({"count":4,"max_model_len":64,"tokens":[1,3,2,0],"token_strs":null})");
  const std::string conversation = R"({"messages": [{"role": "user", "content": "b"}]})";
  CHECK(member(api.call("POST", "/tokenize", conversation).body, "tokens") == "[2,0]");
  CHECK(api.call("POST", "/detokenize", R"({"tokens": [1, 3, 2, 0, 4, 5, 6, 7]})").body ==
        R"({"prompt":"a b<end>🦩"})");

  for (const char* body : {R"({"tokens": [8]})", R"({"tokens": [-1]})", "{}"}) {
    CHECK_THAT(error_member(api.call("POST", "/detokenize", body), "param"), mentions("tokens"));
  }
  CHECK(error_member(api.call("POST", "/tokenize", "{}"), "param") == R"("prompt")");
}

TEST_CASE("health, version and metrics answer at once") {
  api_fixture api;
  CHECK(api.begin("GET", "/health")->poll().head.value().status == 200);
  CHECK(api.begin("GET", "/metrics")->poll().body.starts_with(api.service.metrics()));
  CHECK(api.begin("GET", "/version")->poll().body ==
        fmt::format(R"({{"version":"{}"}})", version()));
  api.service.current_fault = "the device has failed";
  const reply_part sick = api.begin("GET", "/health")->poll();
  CHECK(sick.head.value().status == 503);
  CHECK(error_member(sick, "message") == R"("the device has failed")");
}

TEST_CASE("an unknown route is a 404, and a wrong method a 405 that names the right one") {
  api_fixture api;
  for (const char* path : {"/chat/completions", "/v1/models/", "/v1/requests/cancel", ""}) {
    CHECK(error_member(api.call("POST", path), "code") == R"("not_found")");
  }
  const reply_part reply = api.call("GET", chat_path);
  CHECK(reply.head.value().status == 405);
  CHECK(find_header(reply.head->headers, "allow") == "POST");
  CHECK(error_member(reply, "code") == R"("method_not_allowed")");
}

TEST_CASE("a key guards every route but health, version and metrics") {
  api_fixture api({"sesame", "second"});
  const auto status = [&](const char* path, const char* authorization) {
    return api.call("GET", path, "", {{"authorization", authorization}}).head.value().status;
  };
  for (const char* path : {"/health", "/version", "/metrics"}) {
    CHECK(status(path, "") == 200);
  }
  for (const char* path : {"/v1/models", "/tokenize", "/v1/requests/x/cancel", "/health/../x"}) {
    CHECK(status(path, "") == 401);
  }
  for (const char* wrong : {"Bearer ses", "Bearer sesame!", "sesame", "Bearer ", "Basic sesame"}) {
    CHECK(status("/v1/models", wrong) == 401);
  }
  CHECK(status("/v1/models", "Bearer sesame") == 200);
  CHECK(status("/v1/models", "bearer  second") == 200);
  CHECK_THAT(error_of([] { api_fixture{{""}}; }), mentions("--api-key"));
}

TEST_CASE("CORS lets in pages on localhost and the listed origins, with no key for a preflight") {
  const auto allows = [](api_fixture& api, const std::string& origin) {
    const header_list asks{{"Origin", origin}, {"Access-Control-Request-Headers", "authorization"}};
    const reply_head head = api.call("OPTIONS", chat_path, "", asks).head.value();
    const header_list common = api.routes.common_headers({.headers = asks});
    const bool allowed = find_header(common, "Access-Control-Allow-Origin") == origin;
    CHECK(head.status == (allowed ? 200 : 403));
    CHECK(find_header(head.headers, "Access-Control-Allow-Headers") ==
          (allowed ? "authorization" : ""));
    return allowed;
  };
  api_fixture listed({"sesame"}, {"https://app.example/"});
  for (const char* origin : {"http://localhost:3000", "https://127.0.0.1", "http://[::1]:80",
                             "http://[::1]", "https://app.example"}) {
    CHECK(allows(listed, origin));
  }
  for (const char* origin :
       {"http://localhost.example", "http://localhost:1.example", "http://app.example", "null"}) {
    CHECK_FALSE(allows(listed, origin));
  }
  api_fixture open({}, {"*"});
  CHECK(allows(open, "https://other.example"));
}

TEST_CASE("a page that is not allowed cannot get round the preflight with another content type") {
  api_fixture api;
  const auto status = [&](const char* origin, const char* type) {
    const header_list headers{{"Origin", origin}, {"Content-Type", type}};
    return api.call("POST", "/tokenize", R"({"prompt": "a"})", headers).head.value().status;
  };
  for (const char* type : {"text/plain", "", "text/plain; application/json"}) {
    CHECK(status("https://other.example", type) == 403);
    CHECK(status("null", type) == 403);
    CHECK(status("http://localhost:3000", type) == 200);
    CHECK(status("", type) == 200);
  }
  CHECK(status("chrome-extension://abc", "application/json") == 200);
  CHECK(status("app://.", "Application/JSON ; charset=utf-8") == 200);
}

TEST_CASE("tokenizing takes none of the threads that generations need") {
  api_fixture api;
  const auto tokenizing = api.begin("POST", "/tokenize", R"({"prompt": "a"})");
  const auto detokenizing = api.begin("POST", "/detokenize", R"({"tokens": [1]})");
  CHECK(api.jobs.empty());
  const auto completion = api.begin("POST", completion_path, R"({"prompt": "a"})");
  CHECK(api.jobs.size() == 1);
  CHECK(api.slow_jobs.size() == 2);
}

TEST_CASE("a caller's id is echoed only if it is safe in a header") {
  const api_fixture api;
  const auto echo = [&](const std::string& id) {
    const header_list common = api.routes.common_headers({.headers = {{"x-request-id", id}}});
    return std::string(find_header(common, "X-Request-Id"));
  };
  CHECK(echo("job 17/a") == "job 17/a");
  CHECK(echo("a\r\nSet-Cookie: b").empty());
  CHECK(echo(std::string(2000, 'a')).empty());
}

}  // namespace
}  // namespace troupe::test
