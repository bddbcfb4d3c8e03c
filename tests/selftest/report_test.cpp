#include "selftest/report.hpp"

#include <cmath>

#include "selftest/speeds.hpp"
#include "tests/selftest/altered_backend.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::selftest;
using namespace troupe::test;

TEST_CASE("a report names the device, has a line for each check, and says which failed") {
  const auto spoil_rotations = [](std::string_view operation, tensor_view out) {
    if (operation == "rotations") {
      out.row(0)[0] = 0.5F;
    }
  };
  std::vector<std::string> lines;
  CHECK(!examine_device(altered_backend({.output = spoil_rotations}), coverage::quick,
                        [&](const std::string& line) { lines.push_back(line); }));
  REQUIRE(lines.size() == check_names().size() + 2);
  CHECK(lines[0] == "Checking an altered backend");
  CHECK_THAT(lines[2], mentions("embed                 ok"));
  CHECK_THAT(lines[3], mentions("rotations             FAILED  error 5.0e-01"));
  CHECK_THAT(lines[3], mentions("row 0, column 0 is 0.5 and not 1"));
  CHECK_THAT(lines.back(), mentions("checks failed"));
}

TEST_CASE("a check that compared nothing has not passed") {
  CHECK(!check_result{}.passed());
}

TEST_CASE("the speeds are taken over as many layers as fill the working set") {
  // A layer has 5,376 weights, and the cache of two sequences takes 5 KiB in each.
  const speed_workload tiny{.model = {"tiny", 32, 24, 1, 2, 16, 45, 8, 2},
                            .context_tokens = 40,
                            .working_set_bytes = 20 << 10,
                            .passes = 2,
                            .least_time = {}};
  const auto speeds = measure_speeds(altered_backend({.has_narrow_tensors = true}), tiny);
  REQUIRE(speeds.size() == 8);
  CHECK_THAT(speeds[0].conditions, mentions("21.0 KiB"));
  CHECK_THAT(speeds[2].conditions, mentions("20.0 KiB"));
  // In 4 bits a layer takes 3,040 bytes, with its scales.
  CHECK_THAT(speeds[6].conditions, mentions("20.8 KiB"));
  for (const speed& measured : speeds) {
    CAPTURE(measured.name);
    CHECK(std::isnormal(measured.value));
  }
}
