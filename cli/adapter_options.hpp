#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "actors/adapter_setup.hpp"

namespace troupe {

constexpr int max_adapters = 256;
constexpr int max_adapter_rank = 512;

struct adapter_module {
  std::string name;
  std::string source;  ///< A folder or a Hugging Face id.
  std::string base;    ///< The name of its model, if there are several. Empty for the first.
};

struct adapter_options {
  std::vector<adapter_module> modules;
  std::filesystem::path folder;
  int max_loras = 16;
  int max_rank = 64;

  /// 0 if there can never be an adapter.
  int most_named() const;
  adapter_limits limits() const;
};

/// Reads an item of --lora-modules: NAME=PATH, or vLLM's JSON.
adapter_module parse_adapter_module(const std::string& text);

/// Throws `error` for what is wrong whatever the model.
void check_adapter_options(const adapter_options& options,
                           const std::vector<std::string>& model_names);

struct adapter_plan {
  adapter_setup setup;
  std::size_t size_bytes = 0;  ///< Of those of the start, whole and in f32.
};

/// Finds or downloads the modules, and checks all but their numbers. Throws `error`.
adapter_plan plan_adapters(const adapter_options& options, const model_spec& spec);

}  // namespace troupe
