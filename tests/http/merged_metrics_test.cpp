#include "http/merged_metrics.hpp"

#include <vector>

#include "tests/support/catch.hpp"

using namespace troupe;

TEST_CASE("merged metrics have each family and each series once") {
  const std::string a_head = "# HELP a Some thing.\n# TYPE a histogram\n";
  const std::string b_head = "# HELP b Another.\n# TYPE b gauge\n";
  const std::vector<std::string> texts = {
      a_head + "a_sum{m=\"x y\"} 1\na_count{m=\"x y\"} 2\n" + b_head + "b 7\n",
      b_head + "b 8\n" + a_head + "a_sum{m=\"x z\"} 3\n# TYPE c counter\nc 4"};
  CHECK(merge_metrics(texts) ==
        a_head + "a_sum{m=\"x y\"} 1\na_count{m=\"x y\"} 2\na_sum{m=\"x z\"} 3\n" + b_head +
            "b 7\n# TYPE c counter\nc 4\n");
}
