#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "client/client_options.hpp"

namespace troupe {

struct prompt_recipe {
  int input_words = 1024;
  int prefix_words = 0;
  int output_tokens = 128;
  double range_ratio = 0;      ///< Both lengths vary by up to this share, each way.
  std::filesystem::path file;  ///< Takes the place of all the above.
  int file_output_tokens = 256;
};

struct load_options {
  int requests = 1000;
  std::optional<int> max_concurrency;
  std::optional<double> requests_per_second;  ///< Without it, all are due at once.
  double burstiness = 1;  ///< The shape of the gaps' gamma distribution; 1 is a Poisson process.
};

struct bench_options {
  client_options client;
  std::string base_url;
  std::string endpoint;
  prompt_recipe prompts;
  load_options load;
  std::uint64_t seed = 0;
  int timeout_seconds = 3600;
  std::filesystem::path result_file;  ///< Empty for none.
};

/// Puts the load on the server, and prints what it has measured. Gives the exit status.
int run_bench(bench_options options);

}  // namespace troupe
