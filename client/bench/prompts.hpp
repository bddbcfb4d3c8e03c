#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "client/bench/bench.hpp"

namespace troupe {

struct bench_prompt {
  std::string text;
  int output_tokens = 0;
};

/// The prompts of a file, in order and again from the start; or random ones, which a seed fixes.
class prompt_source {
public:
  /// Throws `error` for a wrong file, with the line at fault.
  prompt_source(prompt_recipe options, std::uint64_t seed);

  bench_prompt next();

private:
  void append_words(std::string& text, int count);
  int varied(int length);

  prompt_recipe options_;
  std::mt19937_64 random_;
  std::string prefix_;
  std::vector<bench_prompt> listed_;
  std::size_t taken_ = 0;
};

}  // namespace troupe
