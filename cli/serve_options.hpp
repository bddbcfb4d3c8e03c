#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/number_type.hpp"
#include "base/structured_log.hpp"
#include "cache/prefill/prefill_options.hpp"
#include "cache/tiers/tier_options.hpp"
#include "cli/adapter_options.hpp"
#include "cli/devices.hpp"
#include "cli/image_options.hpp"
#include "cli/speculation_options.hpp"
#include "http/server.hpp"
#include "model/hub/locate.hpp"
#include "model/pooling.hpp"
#include "workers/child_process.hpp"

namespace troupe {

/// What is absent follows from the model or the machine.
struct capacity_options {
  std::optional<int> max_model_len;
  int max_num_seqs = 256;
  std::optional<int> max_num_batched_tokens;
  int max_num_queued_reqs = 4096;
  int block_size = 16;
  std::optional<std::int64_t> kv_cache_memory_bytes;
  double gpu_memory_utilization = 0.9;
  std::optional<number_type> dtype;
  std::optional<number_type> kv_cache_dtype;
  adapter_limits adapters;  ///< Follows from `adapter_options`.
  int draft_tokens = 0;     ///< The most of one draft. Follows from `speculation_options`.
  int models = 1;           ///< Of the server.
};

constexpr int usual_worker_seconds = 300;

struct worker_options {
  bool has_own_process = true;
  std::optional<int> patience_seconds;
  child_command command;  ///< Gives that process these same options.
};

/// Those of the command line, or one model's; see `options_of_model`.
struct serve_options {
  model_reference model;
  int model_index = 0;              ///< Of that one, among the `models`.
  std::vector<std::string> models;  ///< As they were typed.
  std::vector<std::string> served_names;
  std::string chat_template;
  std::string quantization;  ///< Empty without the flag.
  device_options device;
  parallel_options parallel;
  worker_options worker;
  capacity_options capacity;
  bool shares_prefixes = true;
  tier_options tiers;
  prefill_options prefill;
  std::filesystem::path contexts_file;
  adapter_options adapters;
  pooling_options pooling;
  image_options images;
  speculation_options speculation;
  server_options server;
  std::filesystem::path key_file;  ///< Has more API keys. Workers never read it.
  log_options log;
  std::vector<std::string> idle_flags;  ///< Given, and accepted, but with nothing to do here.
};

}  // namespace troupe
