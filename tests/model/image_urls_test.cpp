#include "model/vision/image_urls.hpp"

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

TEST_CASE("a listed host allows no other, and a star only those under its domain") {
  const std::vector<std::string> allowed{"Images.example", "*.cdn.example"};
  for (const char* host : {"images.example", "a.cdn.example", "a.b.cdn.example"}) {
    INFO(host);
    CHECK(is_allowed_host(host, allowed));
  }
  for (const char* host :
       {"a.images.example", "cdn.example", "acdn.example", "a.cdn.example.test"}) {
    INFO(host);
    CHECK(!is_allowed_host(host, allowed));
  }
}

}  // namespace
}  // namespace troupe
