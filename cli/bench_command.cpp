#include "cli/bench_command.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <limits>
#include <memory>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "cli/client_flags.hpp"
#include "client/server_url.hpp"

namespace troupe {
namespace {

constexpr int most_requests = 1 << 24;

/// vLLM's flags that only add up to an option.
struct bench_parts {
  std::string host = "127.0.0.1";
  int port = 8000;
  std::string backend = "openai";
  std::string served_name;
  std::string dataset;
  bool saves_result = false;
  std::filesystem::path result_folder;
};

void add_target_flags(CLI::App& bench, bench_options& options, bench_parts& parts) {
  add_value(bench, "MODE", "serve", "As in 'vllm bench serve'; it may be left out",
            [&bench](const std::string& text) {
              // It may be the value of an unknown flag, which the parser goes on to name.
              if (text != "serve" && bench.remaining().empty()) {
                throw error(fmt::format("there is no benchmark {}, only 'serve'", in_quotes(text)));
              }
            });
  add_text(bench, "--base-url", "URL", options.base_url, "The server [http://HOST:PORT]");
  add_text(bench, "--host", "HOST", parts.host, "Without --base-url [127.0.0.1]");
  add_number(bench, "--port", parts.port, 1, 65535, "Without --base-url [8000]");
  add_text(bench, "--endpoint", "ROUTE", options.endpoint,
           "/v1/completions or /v1/chat/completions [by --backend]");
  add_text(bench, "--backend", "openai|openai-chat|vllm", parts.backend,
           "openai-chat makes the chat route the default [openai]");
  add_text(bench, "--model", "NAME", options.client.model, "[the first that the server lists]");
  add_text(bench, "--served-model-name", "NAME", parts.served_name, "Is sent in place of --model");
  // vLLM needs these for its tokenizer.
  add_value(bench, "--tokenizer", "", "", [](const std::string&) {})->group("");
  bench.add_flag_callback("--trust-remote-code", [] {})->group("");
}

void add_load_flags(CLI::App& bench, bench_options& options) {
  load_options& load = options.load;
  add_count(bench, "--num-prompts", load.requests, most_requests, "Requests in all [1000]");
  add_count(bench, "--max-concurrency", load.max_concurrency, most_requests,
            "Requests that may be open at once [all]");
  add_value(bench, "--request-rate", "NUMBER", "Requests that fall due in a second [inf]",
            [&load](const std::string& text) {
              if (text != "inf") {
                load.requests_per_second = number_within(text, "--request-rate", 0.001, 1e9);
              }
            });
  add_number(bench, "--burstiness", load.burstiness, 0.001, 1e9,
             "Below 1 they come in bursts, above it more evenly [1]");
  add_count(bench, "--timeout-seconds", options.timeout_seconds, 1 << 20,
            "A request that takes longer fails [3600]");
  add_number(bench, "--seed", options.seed, std::uint64_t{0},
             std::numeric_limits<std::uint64_t>::max(), "Of the prompts and the arrivals [0]");
}

void add_prompt_flags(CLI::App& bench, bench_options& options, bench_parts& parts) {
  prompt_recipe& prompts = options.prompts;
  add_text(bench, "--dataset-name", "random|custom", parts.dataset, "[custom with a file]");
  CLI::Option* file = add_text(bench, "--dataset-path", "FILE", prompts.file,
                               R"(A prompt on each line; in a .jsonl file, {"prompt": TEXT})");
  add_count(bench, "--custom-output-len", prompts.file_output_tokens, most_client_tokens,
            "Tokens to ask for after each of those [256]")
      ->needs(file);
  const auto read_prefix = [&prompts](const std::string& text) {
    prompts.prefix_words =
        text == "0" ? 0
                    : static_cast<int>(parse_size(text, "--random-prefix-len", most_client_tokens));
  };
  for (CLI::Option* random :
       {add_count(bench, "--random-input-len", prompts.input_words, most_client_tokens,
                  "Words, of one token each, in a random prompt [1024]"),
        add_value(bench, "--random-prefix-len", "N",
                  "Further words before those, which all prompts share [0]", read_prefix),
        add_count(bench, "--random-output-len", prompts.output_tokens, most_client_tokens,
                  "Tokens to ask for [128]"),
        add_number(bench, "--random-range-ratio", prompts.range_ratio, 0.0, 1.0,
                   "Lengths vary by up to this share, each way [0]")}) {
    random->excludes(file);
  }
  bench.add_flag_callback(
      "--ignore-eos", [&options] { options.client.fields.emplace_back(R"({"ignore_eos": true})"); },
      "Have answers go on to their full length");
}

void complete_bench(bench_options& options, const bench_parts& parts) {
  if (parts.backend != "openai" && parts.backend != "openai-chat" && parts.backend != "vllm") {
    throw error(fmt::format("--backend is {}, but must be openai, openai-chat or vllm",
                            in_quotes(parts.backend)));
  }
  if (!parts.dataset.empty() &&
      parts.dataset != (options.prompts.file.empty() ? "random" : "custom")) {
    throw error(fmt::format(
        "--dataset-name is {}, but must be random, or custom together with --dataset-path",
        in_quotes(parts.dataset)));
  }
  if (options.base_url.empty()) {
    options.base_url = fmt::format("http://{}:{}", host_in_url(parts.host), parts.port);
  }
  if (options.endpoint.empty()) {
    options.endpoint = parts.backend == "openai-chat" ? "/v1/chat/completions" : "/v1/completions";
  }
  if (!parts.served_name.empty()) {
    options.client.model = parts.served_name;
  }
  std::filesystem::path& file = options.result_file;
  if (parts.saves_result || !file.empty() || !parts.result_folder.empty()) {
    file = parts.result_folder / (file.empty() ? "bench.json" : file);
  }
  complete_key(options.client.api_key);
}

}  // namespace

CLI::App& add_bench_command(CLI::App& app, bench_options& options) {
  CLI::App& bench = add_client_command(app, "bench", "Measure a running server under load");
  const auto parts = std::make_shared<bench_parts>();
  add_target_flags(bench, options, *parts);
  add_load_flags(bench, options);
  add_prompt_flags(bench, options, *parts);
  add_request_flags(bench, options.client);
  bench.add_flag_callback(
      "--save-result", [parts] { parts->saves_result = true; }, "Also write the figures as JSON");
  add_text(bench, "--result-filename", "FILE", options.result_file, "To this file [bench.json]");
  add_text(bench, "--result-dir", "DIR", parts->result_folder, "In this folder [the current one]");
  bench.callback([&options, parts] { complete_bench(options, *parts); });
  return bench;
}

}  // namespace troupe
