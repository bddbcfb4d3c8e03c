// check_kernels SET: checks the CPU's best instruction set, which has to be SET.

#include <fmt/core.h>

#include <cstdio>

#include "cpu/cpu_backend.hpp"
#include "selftest/report.hpp"
#include "tests/cpu/integer_products.hpp"

using namespace troupe;

namespace {

void print_line(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

bool has_the_recorded_bits(const selftest::backend_factory& open) {
  const std::uint64_t digest = test::digest_of_products(open);
  const bool is_same = digest == test::digest_of_integer_products;
  print_line(is_same ? "Integer products have the same bits as on x86"
                     : fmt::format("FAILED: integer products have the digest {:#x}", digest));
  return is_same;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string best = supported_instruction_sets().back();
  if (argc != 2 || best != argv[1]) {
    print_line(fmt::format("FAILED: this processor's best instruction set is {}", best));
    return 1;
  }
  const auto open = [] { return make_cpu_backend({.threads = 2}); };
  const bool passed = selftest::examine_device(open, selftest::coverage::quick, print_line);
  // Without dot products, quantized weights are widened.
  return (best == "neon" || has_the_recorded_bits(open)) && passed ? 0 : 1;
}
