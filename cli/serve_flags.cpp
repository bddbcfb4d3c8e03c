#include "cli/serve_flags.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.hpp"
#include "base/format_bytes.hpp"
#include "base/parse_number.hpp"
#include "cli/pooling_flags.hpp"
#include "cli/server_values.hpp"
#include "cli/sizes.hpp"
#include "cli/weight_choice.hpp"

namespace troupe {
namespace {

constexpr std::int64_t max_size_bytes = std::int64_t{1} << 50;

template <class Read>
CLI::Option* add_value(CLI::App& app, const std::string& names, const char* kind,
                       const std::string& help, Read read) {
  return app.add_option_function<std::string>(names, read, help)
      ->type_name(kind)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

template <class Target>
CLI::Option* add_count(CLI::App& app, const char* flag, Target& target, int most,
                       const std::string& help) {
  return add_value(app, flag, "N", help, [&target, flag, most](const std::string& text) {
    target = static_cast<int>(parse_size(text, flag, most));
  });
}

template <class Target>
CLI::Option* add_size(CLI::App& app, const char* flag, Target& target, const std::string& help) {
  return add_value(app, flag, "SIZE", help, [&target, flag](const std::string& text) {
    target = parse_size(text, flag, max_size_bytes);
  });
}

template <class Target>
CLI::Option* add_place(CLI::App& app, const char* flag, const char* kind, Target& target,
                       const char* help) {
  return add_value(app, flag, kind, help, [&target, flag](const std::string& text) {
    if (text.empty()) {
      throw error(fmt::format("{} is empty; leave the flag out to do without it", flag));
    }
    target = text;
  });
}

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

void add_server_flags(CLI::App& serve, serve_options& options) {
  server_options& server = options.server;
  // The image's entry point gives one, and so do command lines that were written for vLLM's.
  serve.add_option("--host", server.host, "The address to listen on [127.0.0.1]")->take_last();
  serve.add_option("--port", server.port, "The port; 0 picks a free one [8000]")
      ->check(CLI::Range(0, 65535).description(""));
  serve.add_option("--api-key", server.api_keys, "Keys of which clients must send one");
  add_place(serve, "--api-key-file", "FILE", options.key_file, "More such keys, one a line");
  add_value(serve, "--allowed-origins", "LIST", "Web origins that may call, beside localhost",
            [&](const std::string& text) { server.allowed_origins = parse_word_list(text); });
  add_value(serve, "--allowed-methods", "LIST", "Methods that those pages may use [any]",
            [&](const std::string& text) {
              server.cors.methods = parse_http_names(text, "--allowed-methods");
            });
  add_value(serve, "--allowed-headers", "LIST", "Headers that they may send [any]",
            [&](const std::string& text) {
              server.cors.headers = parse_http_names(text, "--allowed-headers");
            });
  serve
      .add_flag("--allow-credentials,!--no-allow-credentials", server.cors.allows_credentials,
                "Let them send cookies and client certificates [off]")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  add_count(serve, "--max-connections", server.max_connections, 1 << 24,
            "Connections with an open request; more get 503 [32768, if `ulimit -Hn` allows]");
  add_value(serve, "--shutdown-delay", "SECONDS",
            "After SIGTERM, go on serving for so long, while /health is red [0]",
            [&](const std::string& text) {
              server.shutdown.delay = parse_seconds(text, "--shutdown-delay");
            });
  add_value(serve, "--shutdown-timeout", "SECONDS",
            "Then open requests have so long to finish [25]", [&](const std::string& text) {
              server.shutdown.timeout = parse_seconds(text, "--shutdown-timeout");
            });
}

void add_tls_flags(CLI::App& serve, tls_options& tls) {
  add_place(serve, "--ssl-certfile", "FILE", tls.certificate_file,
            "Serve HTTPS, with this chain of certificates in PEM");
  add_place(serve, "--ssl-keyfile", "FILE", tls.key_file, "Its private key [in --ssl-certfile]");
  add_place(serve, "--ssl-ca-certs", "FILE", tls.authorities_file,
            "The authorities that vouch for clients");
  add_value(serve, "--ssl-cert-reqs", "N",
            "A client's certificate is 0: not asked for, 1: optional, 2: required [0]",
            [&](const std::string& text) { tls.clients = parse_certificate_rule(text); });
}

void add_log_flags(CLI::App& serve, log_options& log, request_log_options& requests) {
  add_value(serve, "--log-format", "text|json", "json is one object a line [text]",
            [&](const std::string& text) { log.format = parse_log_format(text); });
  add_value(serve, "--log-level,--uvicorn-log-level", "debug|info|warning|error",
            "The least that is logged [info]",
            [&](const std::string& text) { log.level = parse_log_level(text); });
  serve
      .add_flag("--enable-log-requests,!--no-enable-log-requests", requests.shows_bodies,
                "Log the bodies of requests, and so their prompts [off]")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  add_size(serve, "--max-log-len", requests.max_body_bytes, "Of each body, so many bytes [64K]");
  requests.lists_all = true;
  serve.add_flag_callback(
      "--disable-uvicorn-access-log", [&] { requests.lists_all = false; },
      "Log only the requests whose bodies are logged");
  // Callbacks run in this order, so it wins over --enable-log-requests.
  serve.add_flag_callback(
      "--disable-log-requests", [&] { requests.lists_all = requests.shows_bodies = false; },
      "Log no request");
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

/// vLLM's flags that have nothing to do here, so that its command lines keep working.
void add_idle_flags(CLI::App& serve, std::vector<std::string>& given) {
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

/// More such flags: those that tune vLLM's insides, and that its config files are full of.
void add_idle_tuning_flags(CLI::App& serve, std::vector<std::string>& given) {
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
  add_server_flags(serve, options);
  add_tls_flags(serve, options.server.tls);
  add_log_flags(serve, options.log, options.server.request_log);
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
  add_idle_tuning_flags(serve, options.idle_flags);
}

}  // namespace troupe
