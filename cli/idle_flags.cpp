#include "cli/idle_flags.hpp"

#include <fmt/core.h>

#include <utility>

#include "base/error.hpp"
#include "cli/typed_flags.hpp"

namespace troupe {
namespace {

void add_usual_flags(CLI::App& serve, std::vector<std::string>& given) {
  for (const char* flag : {"--enforce-eager", "--trust-remote-code", "--enable-auto-tool-choice",
                           "--enable-lora", "--enable-chunked-prefill", "--disable-log-stats",
                           "--disable-custom-all-reduce", "--fully-sharded-loras"}) {
    serve.add_flag_callback(flag, [&given, flag] { given.emplace_back(flag); })->group("");
  }
  for (const char* flag : {"--seed", "--swap-space", "--tool-call-parser", "--reasoning-parser",
                           "--max-cpu-loras", "--lora-dtype", "--lora-extra-vocab-size"}) {
    add_value(serve, flag, "", "", [&given, flag](const std::string&) {
      given.emplace_back(flag);
    })->group("");
  }
  add_value(serve, "--pipeline-parallel-size", "", "", [](const std::string& text) {
    if (text != "1") {
      throw error("--pipeline-parallel-size must be 1; use --tensor-parallel-size");
    }
  })->group("");
}

/// Those that tune vLLM's insides, and that its config files are full of.
void add_tuning_flags(CLI::App& serve, std::vector<std::string>& given) {
  const auto noting = [&given](const char* flag) {
    return [&given, flag](const auto&... /*values*/) { given.emplace_back(flag); };
  };
  for (const char* flag :
       {"--no-enforce-eager", "--no-trust-remote-code", "--no-enable-chunked-prefill",
        "--async-scheduling", "--no-async-scheduling", "--enable-prompt-tokens-details",
        "--enable-reasoning", "--disable-frontend-multiprocessing", "--disable-cascade-attn",
        "--disable-async-output-proc", "--use-v2-block-manager", "--calculate-kv-scales"}) {
    serve.add_flag_callback(flag, noting(flag))->group("");
  }
  for (const char* flag :
       {"--compilation-config", "--max-cudagraph-capture-size", "--max-seq-len-to-capture",
        "--num-scheduler-steps", "--stream-interval", "--scheduling-policy", "--performance-mode",
        "--attention-backend", "--moe-backend", "--all2all-backend", "--guided-decoding-backend",
        "--prefix-caching-hash-algo", "--safetensors-load-strategy",
        "--max-parallel-loading-workers", "--api-server-count", "--mm-encoder-tp-mode",
        "--mm-processor-cache-type"}) {
    add_value(serve, flag, "", "", noting(flag))->group("");
  }
  for (const char* flag : {"--cuda-graph-sizes", "--cudagraph-capture-sizes"}) {
    serve.add_option_function<std::vector<std::string>>(flag, noting(flag))->group("");
  }
  // Any other value of these would ask for something.
  for (const auto& each : {std::pair{"--load-format", "auto"},
                           {"--tokenizer-mode", "auto"},
                           {"--generation-config", "auto"},
                           {"--cpu-offload-gb", "0"}}) {
    add_value(serve, each.first, "", "", [each](const std::string& text) {
      if (text != each.second) {
        throw error(fmt::format("{} must be {}", each.first, each.second));
      }
    })->group("");
  }
}

}  // namespace

void add_idle_flags(CLI::App& serve, std::vector<std::string>& given) {
  add_usual_flags(serve, given);
  add_tuning_flags(serve, given);
}

}  // namespace troupe
