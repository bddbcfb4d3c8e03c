#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/client_failure.hpp"
#include "client/replies.hpp"

namespace troupe {

/// Times count from the request's start.
struct timed_request {
  std::vector<double> token_times_ms;  ///< Of each chunk that had a token, or several.
  double latency_ms = 0;               ///< Of the last chunk.
  std::optional<reported_usage> usage;
  std::optional<client_failure> failure;
};

struct load_record {
  std::deque<timed_request> requests;
  double seconds = 0;
  int most_open = 0;
  bool is_interrupted = false;
};

/// Percentiles are interpolated between the two nearest samples, as NumPy's are.
struct time_spread {
  double mean_ms = 0;
  double median_ms = 0;
  double p99_ms = 0;
};

struct failure_count {
  int requests = 0;
  std::string first_detail;
};

/// Tokens and times are those of the completed requests. A spread is absent without samples.
struct bench_figures {
  double seconds = 0;
  int most_open = 0;
  int completed = 0;
  int failed = 0;
  std::map<std::string, failure_count> failures;  ///< By cause.
  int without_usage = 0;                          ///< Their chunks count as output tokens.
  std::optional<std::int64_t> input_tokens;       ///< Known only if all had usage.
  std::int64_t cached_tokens = 0;
  std::int64_t output_tokens = 0;
  std::optional<time_spread> first_token;
  std::optional<time_spread> per_output_token;
  std::optional<time_spread> between_chunks;
  std::optional<time_spread> whole_request;
};

bench_figures figures_of(const load_record& record);

}  // namespace troupe
