#include "cli/serve_flags.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.hpp"
#include "base/format_bytes.hpp"
#include "base/parse_number.hpp"
#include "cli/http_flags.hpp"
#include "cli/idle_flags.hpp"
#include "cli/pooling_flags.hpp"
#include "cli/server_values.hpp"
#include "cli/sizes.hpp"
#include "cli/typed_flags.hpp"
#include "cli/weight_choice.hpp"

namespace troupe {
namespace {

enum class scaled_types { refused, accepted };

void add_number_type(CLI::App& app, const char* flag, std::optional<number_type>& target,
                     scaled_types scaled, const char* help) {
  const bool may_scale = scaled == scaled_types::accepted;
  const char* kind =
      may_scale ? "auto|float32|bfloat16|float16|fp8|int8" : "auto|float32|bfloat16|float16";
  add_value(app, flag, kind, help, [&target, flag, may_scale](const std::string& text) {
    if (text == "auto") {
      target.reset();
    } else if (text == "float32" || text == "float") {
      target = number_type::f32;
    } else if (text == "float16" || text == "half") {
      target = number_type::f16;
    } else if (text == "bfloat16") {
      target = number_type::bf16;
    } else if (may_scale && (text == "fp8" || text == "fp8_e4m3")) {
      target = number_type::fp8;
    } else if (may_scale && text == "int8") {
      target = number_type::int8;
    } else {
      throw error(fmt::format("{} is '{}', but must be auto, float32, bfloat16{}", flag, text,
                              may_scale ? ", float16, fp8 or int8" : " or float16"));
    }
  });
}

void add_model_flags(CLI::App& serve, serve_options& options) {
  serve.add_option("MODEL,--model", options.models,
                   "A Hugging Face id, a folder, a GGUF file or REPO:QUANT; or several");
  serve.add_option("--revision", options.model.revision, "A branch, tag or commit [main]");
  serve.add_option("--served-model-name", options.served_names, "Names for clients to use [MODEL]");
  serve.add_option("--chat-template", options.chat_template,
                   "A Jinja file, or the template itself");
  add_number_type(serve, "--dtype", options.capacity.dtype, scaled_types::refused,
                  "The weights' type; auto is as stored");
  add_value(serve, "-q,--quantization", "int8|int4|fp8", "Quantize while loading [off]",
            [&](const std::string& text) {
              check_quantization_name(text);
              options.quantization = text;
            });
}

void add_parallel_flags(CLI::App& serve, parallel_options& parallel) {
  add_count(serve, "--tensor-parallel-size", parallel.tensor_ranks, max_ranks,
            "GPUs, or groups of cores, that divide each layer; also -tp [1]");
  add_count(serve, "--data-parallel-size", parallel.replicas, max_ranks,
            "Replicas, each on so many; also -dp [1]");
  serve
      .add_flag("--enable-expert-parallel,!--no-enable-expert-parallel", parallel.deals_experts,
                "Deal whole experts out among the ranks of all replicas; also -ep [off]")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  serve
      .add_flag_function(
          "--enable-dbo,!--no-enable-dbo", [&](std::int64_t on) { parallel.splits_steps = on > 0; },
          "Overlap the ranks' exchanges with a second micro-batch [on GPUs]")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  add_count(serve, "--dbo-prefill-token-threshold", parallel.least_split_prompt_rows, 1 << 20,
            "Tokens from which a step with a prompt is split [512]");
  add_count(serve, "--dbo-decode-token-threshold", parallel.least_split_decode_rows, 1 << 20,
            "The same for other steps [512, or 32 with --enable-dbo]");
  add_count(serve, "--distributed-timeout-seconds", parallel.patience_seconds, 86400,
            fmt::format("The longest wait for another rank [{}]", parallel.patience_seconds));
}

void add_worker_flags(CLI::App& serve, worker_options& worker, std::vector<std::string>& idle) {
  add_value(serve, "--distributed-executor-backend", "WORD",
            "uni keeps the model in the server's own process, which its crash ends [mp]",
            [&](const std::string& text) {
              worker.has_own_process = text != "uni";
              if (text != "uni" && text != "mp") {
                idle.push_back("--distributed-executor-backend " + text);
              }
            });
  add_count(
      serve, "--worker-timeout-seconds", worker.patience_seconds, 86400,
      fmt::format("A worker whose step takes so long is replaced [{}]", usual_worker_seconds));
}

double parse_share(const std::string& text, const char* flag) {
  const auto share = parse_number<double>(text);
  if (!share || !(*share > 0 && *share <= 1)) {
    throw error(fmt::format("{} is '{}', but must be above 0 and at most 1", flag, text));
  }
  return *share;
}

void add_capacity_flags(CLI::App& serve, capacity_options& capacity) {
  const auto with_default = [](const char* help, int value) {
    return fmt::format("{} [{}]", help, value);
  };
  add_value(serve, "--max-model-len", "N", "Tokens in a prompt and its answer [the model's]",
            [&](const std::string& text) {
              if (text != "auto" && text != "-1") {
                capacity.max_model_len = parse_size(text, "--max-model-len", 1 << 24);
              }
            });
  add_count(serve, "--max-num-seqs", capacity.max_num_seqs, 1 << 14,
            with_default("Sequences that run at once", capacity.max_num_seqs));
  add_count(serve, "--max-num-batched-tokens", capacity.max_num_batched_tokens, 1 << 20,
            "Tokens in one step [512 on a CPU, 2048 or 8192 on a GPU]");
  add_count(
      serve, "--max-num-queued-reqs", capacity.max_num_queued_reqs, 1 << 20,
      with_default("Waiting and running requests; more get 429", capacity.max_num_queued_reqs));
  add_count(serve, "--block-size", capacity.block_size, 1024,
            with_default("Tokens in a block of the KV cache", capacity.block_size));
  add_size(serve, "--kv-cache-memory-bytes", capacity.kv_cache_memory_bytes,
           "Each rank's KV cache limit, such as 4G [on a CPU, half of the free memory]");
  add_value(serve, "--gpu-memory-utilization", "SHARE",
            "How much of a GPU's memory to fill, with the KV cache last [0.9]",
            [&](const std::string& text) {
              capacity.gpu_memory_utilization = parse_share(text, "--gpu-memory-utilization");
            });
  add_number_type(serve, "--kv-cache-dtype", capacity.kv_cache_dtype, scaled_types::accepted,
                  "auto is float16, or float32 with that --dtype");
}

void add_reuse_flags(CLI::App& serve, serve_options& options) {
  serve
      .add_flag("--enable-prefix-caching,!--no-enable-prefix-caching", options.shares_prefixes,
                "Reuse the KV of tokens that were seen before [on]")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  tier_options& tiers = options.tiers;
  add_size(serve, "--kv-host-bytes", tiers.host_bytes, "Keep this much KV in host memory [none]");
  CLI::Option* disk = add_place(serve, "--kv-disk", "DIR", tiers.disk, "Keep KV in this folder");
  add_size(serve, "--kv-disk-bytes", tiers.disk_bytes,
           fmt::format("The folder's limit [{}]", format_bytes(tiers.disk_bytes)))
      ->needs(disk);
  CLI::Option* store = add_place(serve, "--kv-store", "URL", tiers.store_url,
                                 "Share KV through Valkey or Redis, at redis://HOST:PORT")
                           ->envname("TROUPE_KV_STORE");
  add_size(serve, "--kv-store-bytes", tiers.store_bytes,
           fmt::format("The store's limit [{}]", format_bytes(tiers.store_bytes)))
      ->needs(store);
  add_place(serve, "--kv-secret", "SECRET", options.server.kv_secret,
            "Signs the KV that servers exchange [$TROUPE_KV_SECRET]");
  add_place(serve, "--contexts", "FILE", options.contexts_file,
            "A JSON list of contexts to make at the start");
}

void add_prefill_flags(CLI::App& serve, prefill_options& prefill) {
  CLI::Option* url =
      add_value(serve, "--prefill-url", "URL", "Have this Troupe server read long prompts",
                [&](const std::string& text) { prefill.url = parse_prefill_url(text); });
  add_count(serve, "--prefill-min-tokens", prefill.least_tokens, 1 << 24,
            fmt::format("Uncached tokens that make a prompt long [{}]", prefill.least_tokens))
      ->needs(url);
  add_place(serve, "--prefill-api-key", "KEY", prefill.api_key,
            "That server's key [$TROUPE_PREFILL_API_KEY]")
      ->needs(url);
}

void add_adapter_flags(CLI::App& serve, adapter_options& adapters) {
  serve
      .add_option_function<std::vector<std::string>>(
          "--lora-modules",
          [&](const std::vector<std::string>& items) {
            std::ranges::transform(items, std::back_inserter(adapters.modules),
                                   parse_adapter_module);
          },
          "LoRA adapters to serve, from folders or Hugging Face ids")
      ->type_name("NAME=PATH|JSON");
  add_place(serve, "--lora-dir", "DIR", adapters.folder,
            "Let clients load adapters from this folder [off]");
  add_count(serve, "--max-loras", adapters.max_loras, max_adapters,
            fmt::format("Adapters that may be loaded at once [{}]", adapters.max_loras));
  add_count(serve, "--max-lora-rank", adapters.max_rank, max_adapter_rank,
            fmt::format("The highest rank of an adapter [{}]", adapters.max_rank));
}

void add_pooling_flags(CLI::App& serve, pooling_options& pooling) {
  const auto add_task = [&](const char* flag, const char* help) {
    add_value(serve, flag, "WORD", help,
              [&pooling, flag](const std::string& text) { parse_task_flag(flag, text, pooling); });
  };
  add_task("--runner", "generate, or pooling for embeddings and scores [only encoders pool]");
  add_task("--convert", "embed serves any model's hidden states as embeddings");
  add_task("--task", "The older name for both: generate, embed or score");
  add_value(serve, "--pooler-config,--override-pooler-config", "JSON",
            "pooling_type (CLS, LAST, MEAN or MAX), normalize and dimensions",
            [&](const std::string& text) { parse_pooler_config(text, pooling); });
}

void add_image_flags(CLI::App& serve, image_options& images) {
  serve.add_option("--allowed-media-domains", images.allowed_domains,
                   "Hosts from which images may be fetched, also as *.DOMAIN [none]");
  add_value(serve, "--limit-mm-per-prompt", "JSON",
            fmt::format(R"(With 0, images are off [{{"image": {}}}])", images.most_images),
            [&](const std::string& text) { parse_image_limit(text, images); });
  add_place(serve, "--mm-processor-kwargs", "JSON", images.processor_json,
            "Settings for scaling images, before those of the checkpoint");
  add_value(serve, "--mm-processor-cache-gb", "GIB", "For the features of images seen before [1]",
            [&](const std::string& text) { parse_image_cache_size(text, images); });
}

void add_speculation_flag(CLI::App& serve, speculation_options& speculation) {
  add_value(serve, "--speculative-config", "JSON",
            "method (none, ngram, draft_model, mtp or eagle3), model and more [ngram]",
            [&](const std::string& text) { speculation = parse_speculative_config(text); });
}

}  // namespace

void add_device_flags(CLI::App& app, device_options& device) {
  add_value(app, "--device", "auto|cpu|cuda", "auto takes a GPU if there is one",
            [&](const std::string& text) {
              if (text == "auto") {
                device.kind = device_kind::automatic;
              } else if (text == "cpu") {
                device.kind = device_kind::cpu;
              } else if (text == "cuda") {
                device.kind = device_kind::cuda;
              } else {
                throw error(fmt::format("--device is '{}', but must be auto, cpu or cuda", text));
              }
            });
  add_count(app, "--threads", device.threads, 1024,
            "The CPU's compute threads, of all ranks [the usable cores]");
}

void add_serve_flags(CLI::App& serve, serve_options& options) {
  serve.add_option("--config", "A YAML file of flags, as vLLM reads; those given here win")
      ->type_name("FILE");
  add_model_flags(serve, options);
  add_http_flags(serve, options);
  add_device_flags(serve, options.device);
  add_parallel_flags(serve, options.parallel);
  add_worker_flags(serve, options.worker, options.idle_flags);
  add_capacity_flags(serve, options.capacity);
  add_reuse_flags(serve, options);
  add_prefill_flags(serve, options.prefill);
  add_adapter_flags(serve, options.adapters);
  add_pooling_flags(serve, options.pooling);
  add_image_flags(serve, options.images);
  add_speculation_flag(serve, options.speculation);
  add_idle_flags(serve, options.idle_flags);
}

}  // namespace troupe
