// libFuzzer's entry points, for the target that TROUPE_FUZZ_TARGET names. scripts/fuzz runs them.

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>

#include "base/assert.hpp"
#include "tests/fuzz/harness/mutator.hpp"

namespace {

using namespace troupe::fuzz;

/// An input that takes longer counts as a hang. The instruments slow it some tens of times.
constexpr double max_input_seconds = 20;

/// libFuzzer's own limits go by the wall clock, which says little on a busy machine.
double processor_seconds() {
  return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

const target& chosen_target() {
  static const target& chosen = []() -> const target& {
    const char* name = std::getenv("TROUPE_FUZZ_TARGET");
    for (const target* one : all_targets) {
      if (name != nullptr && one->name == name) {
        return *one;
      }
    }
    std::fputs("TROUPE_FUZZ_TARGET must name a file of tests/fuzz/targets\n", stderr);
    std::exit(2);
  }();
  return chosen;
}

const mutator& chosen_mutator() {
  static const mutator chosen(chosen_target());
  return chosen;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

/// Writes the seeds into the folder TROUPE_FUZZ_CORPUS, before libFuzzer reads it.
int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  if (const char* corpus = std::getenv("TROUPE_FUZZ_CORPUS")) {
    int number = 0;
    for (const std::string& seed : chosen_mutator().seeds()) {
      const std::string name = "seed-" + std::to_string(number++);
      std::ofstream(std::filesystem::path(corpus) / name, std::ios::binary) << seed;
    }
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const char* const limit_seconds = std::getenv("TROUPE_FUZZ_SECONDS");
  const double start_seconds = processor_seconds();
  accepts(chosen_target(), {data, size});
  const double end_seconds = processor_seconds();
  TROUPE_ASSERT(end_seconds - start_seconds < max_input_seconds);
  if (limit_seconds != nullptr && end_seconds >= std::strtod(limit_seconds, nullptr)) {
    std::raise(SIGUSR1);  // It asks libFuzzer to finish.
  }
  return 0;
}

/// libFuzzer's own mutations learn from the program's comparisons, so they get a third.
std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                    unsigned seed) {
  if (seed % 3 == 0) {
    // With all the room, inputs would soon be long and slow.
    return LLVMFuzzerMutate(data, size, std::min(size + 64, max_size));
  }
  auto* const bytes = reinterpret_cast<char*>(data);
  return chosen_mutator().mutated({bytes, size}, seed).copy(bytes, max_size);
}
}
// NOLINTEND(readability-identifier-naming)
