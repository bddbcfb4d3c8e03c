#pragma once

// What a server and its worker process agree on. The server calls, and the worker replies: with an
// `error_info`, and with the results if that has no message.

#include <cstdint>
#include <vector>

#include "base/adapter_weights.hpp"
#include "base/error.hpp"
#include "base/sampling.hpp"
#include "workers/wire.hpp"

namespace troupe {

/// The worker's descriptors, from `first` on: a line for each thread that calls it, and then the
/// memory of each replica's page table.
struct line_layout {
  static constexpr int first = 3;
  static constexpr int control = 0;

  int replicas = 1;
  int ranks_each = 1;

  int ranks() const { return replicas * ranks_each; }
  int of_rank(int rank) const { return 1 + rank; }
  int of_blocks(int replica) const { return 1 + ranks() + replica; }
  /// Of any line but `control`.
  int replica_on(int line) const {
    return line < of_blocks(0) ? (line - of_rank(0)) / ranks_each : line - of_blocks(0);
  }
  int lines() const { return of_blocks(replicas); }
  int of_page_table(int replica) const { return lines() + replica; }
  int descriptors() const { return of_page_table(replicas); }
};

/// The first four are answered with all the steps that have finished.
enum class rank_call { submit, choose, poll, collect, load_adapter, unload_adapter, run_draft };
enum class block_call { read, write };

struct finished_step {
  std::vector<sampled_token> tokens;
  std::vector<std::int64_t> expert_tokens;
};

inline auto members_of(finished_step& step) {
  auto& [tokens, expert_tokens] = step;
  return std::tie(tokens, expert_tokens);
}

inline auto members_of(error_info& failure) {
  auto& [kind, message, param] = failure;
  return std::tie(kind, message, param);
}

inline auto members_of(sampled_token& chosen) {
  auto& [token, logprob, top, rank, logits, hidden_state, log_total] = chosen;
  return std::tie(token, logprob, top, rank, logits, hidden_state, log_total);
}

inline auto members_of(sampling_params& params) {
  auto& [bias, penalty, temperature, min_p, top_k, top_p, seed, top_logprobs, readouts] = params;
  return std::tie(bias, penalty, temperature, min_p, top_k, top_p, seed, top_logprobs, readouts);
}

inline auto members_of(low_rank_update& update) {
  auto& [layer, matrix, first_output, outputs, inputs, rank, scale, shrink, expand] = update;
  return std::tie(layer, matrix, first_output, outputs, inputs, rank, scale, shrink, expand);
}

}  // namespace troupe
