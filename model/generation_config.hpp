#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/ids.hpp"
#include "base/sampling.hpp"
#include "model/config.hpp"

namespace troupe {

/// How a checkpoint's makers want it to generate.
struct generation_config {
  std::vector<token_id> eos_token_ids;  ///< Those of config.json and generation_config.json.
  std::string eos_token;                ///< The tokenizer's, which may be another one, or empty.
  sampling_defaults defaults;
  std::vector<std::string> unsupported;  ///< Settings that would change the output if applied.
};

generation_config read_generation_config(const std::filesystem::path& folder);

/// The keys under which a format has the defaults.
struct sampling_keys {
  const char* temperature = "temperature";
  const char* top_p = "top_p";
  const char* top_k = "top_k";
  const char* min_p = "min_p";
  const char* repetition_penalty = "repetition_penalty";
};

sampling_defaults read_sampling_defaults(const config& generation, const sampling_keys& keys = {});

}  // namespace troupe
