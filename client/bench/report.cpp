#include "client/bench/report.hpp"

#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/json.hpp"

namespace troupe {
namespace {

constexpr int result_format_version = 1;

struct spread_name {
  const char* in_json;
  const char* in_table;
  std::optional<time_spread> bench_figures::* spread;
};

constexpr std::array spread_names = {
    spread_name{"ttft", "time to first token", &bench_figures::first_token},
    spread_name{"tpot", "time per output token", &bench_figures::per_output_token},
    spread_name{"itl", "gap between chunks", &bench_figures::between_chunks},
    spread_name{"e2el", "whole request", &bench_figures::whole_request}};

std::string count_row(const char* name, std::int64_t count, double seconds) {
  return fmt::format("{:<22}{:>12}{:>12.2f}\n", name, count, count / seconds);
}

template <class Value>
json or_null(const std::optional<Value>& value) {
  return value ? json(*value) : json();
}

}  // namespace

std::string figures_as_table(const bench_figures& figures) {
  const double seconds = figures.seconds;
  std::string table =
      fmt::format("{} requests completed and {} failed in {:.2f} s, up to {} at once\n",
                  figures.completed, figures.failed, seconds, figures.most_open);
  for (const auto& [cause, count] : figures.failures) {
    table += fmt::format("{:>8} failed: {}\n", count.requests,
                         client_failure{cause, count.first_detail}.describe());
  }
  if (figures.completed == 0) {
    return table;
  }
  table += fmt::format("\n{:<22}{:>12}{:>12}\n", "", "in all", "a second");
  table += count_row("requests", figures.completed, seconds);
  if (figures.input_tokens) {
    table += count_row("input tokens", *figures.input_tokens, seconds);
    table += count_row("  of those, cached", figures.cached_tokens, seconds);
  }
  table += count_row("output tokens", figures.output_tokens, seconds);
  table += fmt::format("\n{:<22}{:>12}{:>12}{:>12}\n", "milliseconds", "mean", "median", "p99");
  for (const spread_name& name : spread_names) {
    if (const auto& spread = figures.*name.spread) {
      table += fmt::format("{:<22}{:>12.2f}{:>12.2f}{:>12.2f}\n", name.in_table, spread->mean_ms,
                           spread->median_ms, spread->p99_ms);
    }
  }
  if (figures.without_usage > 0) {
    table += fmt::format(
        "\nThe server gave no usage for {} requests, so input tokens are unknown, and each chunk "
        "counts as one output token.\n",
        figures.without_usage);
  }
  return table;
}

std::string figures_as_json(const bench_figures& figures, const bench_options& options) {
  const double seconds = figures.seconds;
  json result;
  result["format_version"] = result_format_version;
  result["model_id"] = options.client.model;
  result["endpoint"] = options.endpoint;
  result["seed"] = options.seed;
  result["num_prompts"] = options.load.requests;
  result["request_rate"] = or_null(options.load.requests_per_second);
  result["burstiness"] = options.load.burstiness;
  result["max_concurrency"] = or_null(options.load.max_concurrency);
  result["duration"] = seconds;
  result["max_concurrent_requests"] = figures.most_open;
  result["completed"] = figures.completed;
  result["failed"] = figures.failed;
  result["failures"] = json::object();
  for (const auto& [cause, count] : figures.failures) {
    result["failures"][cause] = count.requests;
  }
  result["requests_without_usage"] = figures.without_usage;
  const auto& input = figures.input_tokens;
  result["total_input_tokens"] = or_null(input);
  result["total_cached_tokens"] = input ? json(figures.cached_tokens) : json();
  result["total_output_tokens"] = figures.output_tokens;
  result["request_throughput"] = figures.completed / seconds;
  result["output_throughput"] = figures.output_tokens / seconds;
  result["total_token_throughput"] =
      input ? json((*input + figures.output_tokens) / seconds) : json();
  for (const spread_name& name : spread_names) {
    const auto& spread = figures.*name.spread;
    result[fmt::format("mean_{}_ms", name.in_json)] = spread ? json(spread->mean_ms) : json();
    result[fmt::format("median_{}_ms", name.in_json)] = spread ? json(spread->median_ms) : json();
    result[fmt::format("p99_{}_ms", name.in_json)] = spread ? json(spread->p99_ms) : json();
  }
  return result.dump(2, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace) + '\n';
}

}  // namespace troupe
