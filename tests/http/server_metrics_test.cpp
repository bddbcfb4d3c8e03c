#include "tests/http/api_fixture.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {

TEST_CASE("calls are counted by their route, never by what a client wrote") {
  api_fixture api;
  api.call("GET", "/v1/models");
  api.call("HEAD", "/v1/models");
  api.call("GET", "/v1/models/invented");
  api.call("INVENTED", "/invented");
  api.call("GET", "/health");
  api.routes.refuse({"POST", "/tokenize"}, refusal_reply(413, "", "big"))->poll();
  const std::string text = api.call("GET", "/metrics").body;
  for (const char* sample : {R"({handler="/v1/models",method="GET",status="2xx"} 2)",
                             R"({handler="/v1/models/{id}",method="GET",status="4xx"} 1)",
                             R"({handler="/tokenize",method="POST",status="4xx"} 1)",
                             R"({handler="none",method="other",status="4xx"} 1)"}) {
    CHECK_THAT(text, mentions(std::string("http_requests_total") + sample + "\n"));
  }
  CHECK_THAT(text, !mentions("invented") && !mentions("INVENTED") && !mentions("/health"));
}

TEST_CASE("a call is in progress until it ends, also if its client leaves first") {
  api_fixture api;
  auto pending = api.begin("POST", "/tokenize", R"({"prompt": "a"})");
  CHECK_THAT(api.call("GET", "/metrics").body, mentions("http_requests_inprogress 1\n"));
  pending.reset();
  CHECK_THAT(api.call("GET", "/metrics").body,
             mentions("http_requests_inprogress 0\n") && mentions(R"(status="4xx"} 1)"));
}

}  // namespace troupe::test
