#include <algorithm>
#include <array>
#include <set>

#include "cpu/cpu_backend.hpp"
#include "cpu/tuned_backend.hpp"
#include "selftest/checks.hpp"
#include "tests/cpu/emulated_bf16_dot.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::selftest;

namespace {

#if defined(__aarch64__)
constexpr std::array instruction_sets = {"plain", "neon", "neon_dot"};
#else
constexpr std::array instruction_sets = {"plain", "avx2", "avx512", "avx512_bf16"};
#endif

void expect_all_to_pass(const backend_factory& open) {
  for (const std::string_view name : check_names()) {
    const check_result result = run_check(name, open, coverage::quick);
    INFO(name << ": " << describe(result));
    CHECK(result.passed());
  }
}

}  // namespace

TEST_CASE("every instruction set equals the twin, and is batch-invariant") {
  const auto supported = supported_instruction_sets();
  for (const std::string name : instruction_sets) {
    if (std::ranges::find(supported, name) == supported.end()) {
      WARN("skipped " << name << ": this processor lacks it");
      continue;
    }
    INFO("instruction set " << name);
    expect_all_to_pass([&] { return make_cpu_backend({.threads = 3, .instruction_set = name}); });
  }
}

TEST_CASE("the arithmetic tells instruction sets apart, and not numbers of threads") {
  const auto arithmetic = [](const cpu_options& options) {
    return make_cpu_backend(options)->arithmetic();
  };
  std::set<std::string> seen;
  for (const std::string& name : supported_instruction_sets()) {
    CAPTURE(name);
    const std::string own = arithmetic({.instruction_set = name});
    CHECK(seen.insert(own).second);
    CHECK(arithmetic({.threads = 2, .instruction_set = name}) == own);
    CHECK((arithmetic({.instruction_set = name, .f32_products = true}) == own) ==
          (name != "avx512_bf16"));
  }
}

#if defined(__x86_64__)
TEST_CASE("the emulated bf16 dot product equals the twin, and is batch-invariant") {
  if (supported_instruction_sets().size() == 1) {
    WARN("skipped: this processor lacks avx2");
    return;
  }
  expect_all_to_pass([] { return make_tuned_backend(test::emulated_bf16_dot_kernels(), 1); });
}
#endif
