// What the fuzzers have found, each cut down to its cause.

#include "tests/fuzz/harness/target.hpp"
#include "tests/support/catch.hpp"
#include "text/grammar/json_schema.hpp"

namespace troupe::fuzz {
namespace {

using test::error_of;
using test::mentions;

TEST_CASE("a character that only begins like an enforced call's tag is not cut in two") {
  const std::string enforced_deepseek_v4 = choices({4, 0, 1});
  CHECK(accepts(tool_calls, enforced_deepseek_v4 +
                                "<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"add\">\n<\uFFFD"));
}

TEST_CASE("a schema that triples with each level is refused before it fills the memory") {
  const auto nested = [](int levels) {
    std::string schema = R"({"const": ")" + std::string(1000, 'a') + R"("})";
    for (int level = 0; level < levels; ++level) {
      schema.insert(0, R"({"required": ["a", "b"], "additionalProperties": )").append("}");
    }
    return schema;
  };
  CHECK_NOTHROW(enforceable_schema(nested(4)));
  CHECK_THAT(error_of([&] { enforceable_schema(nested(40)); }), mentions("limit of 1 MiB"));

  // The schemas of one structural tag share the limit.
  const std::string wide = R"({"json_schema": {"required": ["a", "b", "c", "d", "e", "f", "g"],
      "additionalProperties": {"const": ")" +
                           std::string(100'000, 'a') + R"("}}})";
  CHECK_NOTHROW(enforceable_structural_tag("[" + wide + "]"));
  CHECK_THAT(error_of([&] { enforceable_structural_tag("[" + wide + "," + wide + "]"); }),
             mentions("limit of 1 MiB"));
}

}  // namespace
}  // namespace troupe::fuzz
