#include "cli/client_commands.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <functional>
#include <limits>
#include <memory>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "base/log.hpp"
#include "base/parse_number.hpp"
#include "cli/flag_or_environment.hpp"
#include "cli/sizes.hpp"
#include "http/field.hpp"

namespace troupe {
namespace {

constexpr int most_tokens = 1 << 24;
constexpr int most_requests = 1 << 24;

using reader = std::function<void(const std::string&)>;

CLI::App& add_command(CLI::App& app, const char* name, const char* help) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  return command;
}

CLI::Option* add_read(CLI::App& command, const char* names, const char* kind, const char* help,
                      const reader& read) {
  return command.add_option_function<std::string>(names, read, help)->type_name(kind);
}

template <class Target>
CLI::Option* add_text(CLI::App& command, const char* names, const char* kind, Target& target,
                      const char* help) {
  return add_read(command, names, kind, help,
                  [&target](const std::string& text) { target = text; });
}

template <class Number>
Number number_within(const std::string& text, const char* flag, Number least, Number most) {
  const auto number = parse_number<Number>(text);
  if (!number || !(*number >= least && *number <= most)) {
    throw error(fmt::format("{} is {}, but must be a {}number from {} to {}", flag, in_quotes(text),
                            std::is_integral_v<Number> ? "whole " : "", least, most));
  }
  return *number;
}

template <class Target, class Number>
CLI::Option* add_number(CLI::App& command, const char* flag, Target& target, Number least,
                        Number most, const char* help) {
  return add_read(command, flag, "NUMBER", help, [=, &target](const std::string& text) {
    target = number_within(text, flag, least, most);
  });
}

template <class Target>
CLI::Option* add_amount(CLI::App& command, const char* flag, Target& target, int least, int most,
                        const char* help) {
  return add_read(command, flag, "N", help, [=, &target](const std::string& text) {
    target = least == 0 && text == "0" ? 0 : static_cast<int>(parse_size(text, flag, most));
  });
}

/// A flag that sets the request field of its name. The server knows the field's true range.
template <class Number>
void add_field(CLI::App& command, const char* flag, client_options& client, Number least,
               Number most, const char* help) {
  add_read(command, flag, "NUMBER", help, [=, &client](const std::string& text) {
    std::string key = flag + 2;
    std::ranges::replace(key, '-', '_');
    client.fields.push_back(
        fmt::format(R"({{"{}": {}}})", key, number_within(text, flag, least, most)));
  });
}

/// Last of the flags that set fields, since theirs apply in the order of their definitions.
void add_request_flags(CLI::App& command, client_options& client) {
  add_text(command, "--api-key", "KEY", client.api_key,
           "The server's key [$TROUPE_API_KEY, $OPENAI_API_KEY]");
  add_field(command, "--temperature", client, 0.0, 1000.0, "0 is greedy [the server's]");
  add_field(command, "--top-p", client, 0.0, 1.0, "Sample within this much probability");
  add_field(command, "--top-k", client, -1, most_tokens, "Sample among so many tokens");
  add_field(command, "--min-p", client, 0.0, 1.0, "Drop tokens below this share of the likeliest");
  add_field(command, "--frequency-penalty", client, -2.0, 2.0, "For each time a token was used");
  add_field(command, "--presence-penalty", client, -2.0, 2.0, "For a token that was used");
  add_field(command, "--repetition-penalty", client, 0.0, 100.0, "A divisor; 1 is none");
  add_read(command, "--extra-body", "JSON", "Further fields of each request; null removes one",
           [&client](const std::string& text) {
             const json_document checked(text, "--extra-body");
             client.fields.push_back(text);
           });
}

void complete_key(std::string& key) {
  key = flag_or_environment(key, {"TROUPE_API_KEY", "OPENAI_API_KEY"});
  if (printable(key) != key) {
    throw error("--api-key, TROUPE_API_KEY or OPENAI_API_KEY holds a control character");
  }
}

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
  add_read(bench, "MODE", "serve", "As in 'vllm bench serve'; it may be left out",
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
  add_read(bench, "--tokenizer", "", "", [](const std::string&) {})->group("");
  bench.add_flag_callback("--trust-remote-code", [] {})->group("");
}

void add_load_flags(CLI::App& bench, bench_options& options) {
  load_options& load = options.load;
  add_amount(bench, "--num-prompts", load.requests, 1, most_requests, "Requests in all [1000]");
  add_amount(bench, "--max-concurrency", load.max_concurrency, 1, most_requests,
             "Requests that may be open at once [all]");
  add_read(bench, "--request-rate", "NUMBER", "Requests that fall due in a second [inf]",
           [&load](const std::string& text) {
             if (text != "inf") {
               load.requests_per_second = number_within(text, "--request-rate", 0.001, 1e9);
             }
           });
  add_number(bench, "--burstiness", load.burstiness, 0.001, 1e9,
             "Below 1 they come in bursts, above it more evenly [1]");
  add_amount(bench, "--timeout-seconds", options.timeout_seconds, 1, 1 << 20,
             "A request that takes longer fails [3600]");
  add_number(bench, "--seed", options.seed, std::uint64_t{0},
             std::numeric_limits<std::uint64_t>::max(), "Of the prompts and the arrivals [0]");
}

void add_prompt_flags(CLI::App& bench, bench_options& options, bench_parts& parts) {
  prompt_recipe& prompts = options.prompts;
  add_text(bench, "--dataset-name", "random|custom", parts.dataset, "[custom with a file]");
  CLI::Option* file = add_text(bench, "--dataset-path", "FILE", prompts.file,
                               R"(A prompt on each line; in a .jsonl file, {"prompt": TEXT})");
  add_amount(bench, "--custom-output-len", prompts.file_output_tokens, 1, most_tokens,
             "Tokens to ask for after each of those [256]")
      ->needs(file);
  for (CLI::Option* random :
       {add_amount(bench, "--random-input-len", prompts.input_words, 1, most_tokens,
                   "Words, of one token each, in a random prompt [1024]"),
        add_amount(bench, "--random-prefix-len", prompts.prefix_words, 0, most_tokens,
                   "Further words before those, which all prompts share [0]"),
        add_amount(bench, "--random-output-len", prompts.output_tokens, 1, most_tokens,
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
    const bool is_ipv6 = parts.host.find(':') != std::string::npos && parts.host.front() != '[';
    options.base_url =
        fmt::format("http://{}:{}", is_ipv6 ? "[" + parts.host + "]" : parts.host, parts.port);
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

CLI::App& add_chat_command(CLI::App& app, chat_options& options) {
  CLI::App& chat = add_command(app, "chat", "Chat with a running server");
  add_text(chat, "--url", "URL", options.url, "The server's API [http://127.0.0.1:8000/v1]");
  add_text(chat, "--model-name,--model", "NAME", options.client.model,
           "[the first that the server lists]");
  add_text(chat, "--system-prompt", "MESSAGE", options.system_prompt, "Begins the conversation");
  add_text(chat, "-q,--quick", "MESSAGE", options.only_message,
           "Ask only this; - is all of the standard input");
  chat.add_flag_callback(
      "--stats", [&options] { options.shows_speed = true; }, "Tell each answer's speed");
  add_field(chat, "--max-tokens", options.client, 1, most_tokens, "In an answer [the server's]");
  add_field(chat, "--seed", options.client, std::numeric_limits<std::int64_t>::min(),
            std::numeric_limits<std::int64_t>::max(), "For answers that repeat [random]");
  add_request_flags(chat, options.client);
  chat.callback([&options] { complete_key(options.client.api_key); });
  return chat;
}

CLI::App& add_bench_command(CLI::App& app, bench_options& options) {
  CLI::App& bench = add_command(app, "bench", "Measure a running server under load");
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
