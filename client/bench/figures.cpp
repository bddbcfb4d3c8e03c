#include "client/bench/figures.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace troupe {
namespace {

std::optional<time_spread> spread_of(std::vector<double> samples) {
  if (samples.empty()) {
    return std::nullopt;
  }
  std::ranges::sort(samples);
  const auto quantile = [&](double share) {
    const double place = share * (samples.size() - 1);
    const auto below = static_cast<std::size_t>(place);
    const std::size_t above = std::min(below + 1, samples.size() - 1);
    return std::lerp(samples[below], samples[above], place - below);
  };
  return time_spread{std::reduce(samples.begin(), samples.end()) / samples.size(), quantile(0.5),
                     quantile(0.99)};
}

}  // namespace

bench_figures figures_of(const load_record& record) {
  bench_figures figures{.seconds = record.seconds, .most_open = record.most_open};
  std::int64_t input_tokens = 0;
  std::vector<double> firsts;
  std::vector<double> paces;
  std::vector<double> gaps;
  std::vector<double> latencies;
  for (const auto& [times, latency_ms, usage, failure] : record.requests) {
    if (failure) {
      ++figures.failed;
      ++figures.failures.try_emplace(failure->cause, failure_count{0, failure->detail})
            .first->second.requests;
      continue;
    }
    const reported_usage counts = usage.value_or(reported_usage{0, 0, std::ssize(times)});
    ++figures.completed;
    figures.without_usage += usage ? 0 : 1;
    input_tokens += counts.prompt_tokens;
    figures.cached_tokens += counts.cached_tokens;
    figures.output_tokens += counts.completion_tokens;

    firsts.push_back(times.empty() ? latency_ms : times.front());
    latencies.push_back(latency_ms);
    if (counts.completion_tokens > 1) {
      paces.push_back((latency_ms - firsts.back()) / (counts.completion_tokens - 1));
    }
    for (std::size_t i = 1; i < times.size(); ++i) {
      gaps.push_back(times[i] - times[i - 1]);
    }
  }
  if (figures.without_usage == 0) {
    figures.input_tokens = input_tokens;
  }
  figures.first_token = spread_of(std::move(firsts));
  figures.per_output_token = spread_of(std::move(paces));
  figures.between_chunks = spread_of(std::move(gaps));
  figures.whole_request = spread_of(std::move(latencies));
  return figures;
}

}  // namespace troupe
