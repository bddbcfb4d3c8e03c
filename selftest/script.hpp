#pragma once

#include "selftest/rig.hpp"

namespace troupe::selftest {

struct scripted_sequence {
  sampling_params params;
  /// All that it will ever hold. Each choice replaces the token after the one that led to it.
  std::vector<token_id> tokens;
  int prompt_length = 0;
  int position = 0;  ///< Of its next run.
  int slot = 0;
  std::uint64_t generation = 1;
  std::vector<block_id> blocks;  ///< Of `kv_granularity` tokens; empty if no step uses the cache.
};

/// One that samples after several tokens may not come right after a sample of its sequence: the
/// host must know all tokens but the last.
struct scripted_run {
  int sequence = 0;
  int tokens = 1;
  bool samples = true;
  std::vector<std::uint32_t> mask;
};

/// Steps in which sequences go on from their own choices, as they do in a worker.
struct script {
  std::vector<scripted_sequence> sequences;
  std::vector<std::vector<scripted_run>> steps;

  /// The least that it fits in, without a cache.
  step_limits limits(int vocabulary) const;
};

enum class pace {
  one_by_one,
  overlapped,  ///< Each step is submitted before the last is collected, with its tokens pending.
  late_masks,  ///< The same, but it gets its masks only once the last is collected.
};

/// Gives the choices of all steps, end to end.
std::vector<sampled_token> play(rig& device, script plot, pace timing,
                                const std::function<const forward_pass&(int step)>& forward_of);

}  // namespace troupe::selftest
