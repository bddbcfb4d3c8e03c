#pragma once

#include <cstdio>
#include <exception>
#include <span>

namespace troupe {

/// The `main` of a benchmark: what `run` throws goes to stderr behind its name.
inline int run_program(const char* name, void (*run)(std::span<char*>), int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s: %s\n", name, failure.what());
    return 1;
  }
}

}  // namespace troupe
