#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/backend.hpp"
#include "cpu/core_groups.hpp"

namespace troupe {

struct cpu_options {
  int threads = 1;
  std::string instruction_set;  ///< Empty takes the best that the processor has.
  /// Forbids instructions that round the activations to 16 or 8 bits.
  bool f32_products = false;
};

/// The instruction sets that this processor can run, from "plain" up to the best.
std::vector<std::string> supported_instruction_sets();

/// Throws `error` for an instruction set that the processor lacks.
std::unique_ptr<backend> make_cpu_backend(const cpu_options& options);

/// A backend for each rank, with `options.threads` on its group of `cores`. Messages count the
/// ranks from `first_rank`.
std::vector<std::unique_ptr<backend>> make_cpu_team(const cpu_options& options,
                                                    const team_options& team,
                                                    std::span<const core_group> cores,
                                                    int first_rank = 0);

}  // namespace troupe
