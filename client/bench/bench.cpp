#include "client/bench/bench.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <system_error>

#include "base/error.hpp"
#include "base/open_file_limit.hpp"
#include "client/bench/load.hpp"
#include "client/bench/prompts.hpp"
#include "client/bench/report.hpp"
#include "client/calls.hpp"
#include "client/requests.hpp"
#include "client/terminal_text.hpp"

namespace troupe {
namespace {

struct bench_target {
  server_url api;
  server_url route;
  bool is_chat = false;
};

bench_target target_of(const bench_options& options) {
  server_url base = parse_server_url(options.base_url, "--base-url");
  const std::string endpoint = (options.endpoint.starts_with('/') ? "" : "/") + options.endpoint;
  // A server logs its address as OpenAI's clients need it.
  if (base.path.ends_with("/v1") && endpoint.starts_with("/v1/")) {
    base.path.erase(base.path.rfind('/'));
  }
  const std::string path = base.path + endpoint;
  const bool is_chat = path.ends_with("/chat/completions");
  if (!path.ends_with("/completions")) {
    throw error("--endpoint must end in /completions or /chat/completions");
  }
  return {base.with_path(path.substr(0, path.rfind(is_chat ? "/chat/" : "/"))),
          base.with_path(path), is_chat};
}

void write_result(const std::filesystem::path& path, const std::string& text,
                  std::ios::openmode mode) {
  if (!path.empty() && !(std::ofstream(path, mode) << text << std::flush)) {
    throw error(
        fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(errno)));
  }
}

}  // namespace

int run_bench(bench_options options) {
  const bench_target target = target_of(options);
  prompt_source prompts(options.prompts, options.seed);
  allow_many_connections();
  client_options& client = options.client;
  transfer_pool pool(client.api_key, std::chrono::seconds(options.timeout_seconds));
  client.model = choose_model(pool, target.api, client.model, "--base-url");
  write_result(options.result_file, "", std::ios::app);  // A wrong path must not cost a run.
  fmt::print(stderr, "Sending {} requests for {} to {}\n", options.load.requests,
             terminal_line(client.model), target.route.text());

  const auto next_body = [&] {
    const bench_prompt prompt = prompts.next();
    const answer_wishes wishes{prompt.output_tokens, /*wants_usage=*/true};
    return target.is_chat ? chat_body({{"user", prompt.text}}, wishes, client)
                          : completion_body(prompt.text, wishes, client);
  };
  const load_record record = run_load(options.load, options.seed, pool, target.route, next_body);
  const bench_figures figures = figures_of(record);
  fmt::print("{}", figures_as_table(figures));
  write_result(options.result_file, figures_as_json(figures, options), std::ios::trunc);
  if (record.is_interrupted) {
    return 128 + SIGINT;
  }
  return figures.failed > 0 ? 1 : 0;
}

}  // namespace troupe
