// Times the forward pass alone, without actors or HTTP, for tuning and profiling kernels.
//
//   step_times MODEL SEQUENCESxTOKENS@POSITION... [--seconds=S] [flags of troupe serve]

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <numeric>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "bench/program.hpp"
#include "cli/command_line.hpp"
#include "cli/model_loader.hpp"

namespace troupe {
namespace {

struct step_shape {
  int sequences = 0;
  int tokens = 0;
  int position = 0;
};

/// Sorted, in seconds.
std::vector<double> time_steps(const loaded_model& loaded, step_shape shape, double seconds) {
  const auto& replicas = loaded.model.replicas;
  if (replicas.size() > 1 || replicas.front().ranks.size() > 1) {
    throw error("only one rank can be timed");
  }
  language_model& model = *replicas.front().ranks.front();
  const int length = shape.position + shape.tokens;
  const int table_size = divide_up(length, loaded.limits.block_tokens);
  if (length > loaded.description.max_model_len || shape.sequences > loaded.limits.max_running ||
      shape.sequences * shape.tokens > loaded.limits.max_step_tokens ||
      shape.sequences * table_size > loaded.limits.whole_blocks()) {
    throw error("a step of that shape does not fit the model or the flags");
  }
  std::vector<block_id> blocks(shape.sequences * table_size);
  std::iota(blocks.begin(), blocks.end(), 0);
  if (page_table* pages = replicas.front().pages.get()) {
    for (const block_id block : blocks) {
      const auto own = pages->pages_of(block);
      std::iota(own.begin(), own.end(), block * pages->groups());
    }
  }
  const auto table = [&](int sequence) {
    return std::span(blocks).subspan(sequence * table_size, table_size);
  };

  // Pages that were never written would all be one cached page of zeros. A CPU touches all of a
  // block for one token, but a GPU needs them all.
  const int filled = loaded.limits.always_plan_ahead
                         ? std::min(loaded.limits.block_tokens, loaded.limits.max_step_tokens)
                         : 1;
  std::vector<token_id> tokens(std::max(shape.tokens, filled));
  std::iota(tokens.begin(), tokens.end(), 1);
  batch step;
  for (const block_id& block : blocks) {
    step.add_run(std::span(tokens).first(filled), 0, {&block, 1});
    if (std::ssize(step.runs) == loaded.limits.max_running ||
        step.rows() + filled > loaded.limits.max_step_tokens || &block == &blocks.back()) {
      model.submit(step);
      model.collect();
      step.clear();
    }
  }
  const sampling_params greedy{.temperature = 0};
  for (int sequence = 0; sequence < shape.sequences; ++sequence) {
    step.add_run(std::span(tokens).first(shape.tokens), shape.position, table(sequence));
    step.outputs.push_back({.row = step.rows() - 1, .params = &greedy, .slot = sequence});
  }
  std::vector<double> times;
  while (times.size() < 5 || std::accumulate(times.begin(), times.end(), 0.0) < seconds) {
    const time_point began = steady_clock::now();
    model.submit(step);
    model.collect();
    times.push_back(to_seconds(steady_clock::now() - began));
  }
  std::ranges::sort(times);
  return times;
}

void run(std::span<char*> arguments) {
  std::vector<step_shape> shapes;
  std::vector<std::string> flags = {"serve"};
  double seconds = 2;
  for (const char* argument : arguments) {
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the widths bound them.
    if (step_shape shape; std::sscanf(argument, "%4dx%5d@%7d", &shape.sequences, &shape.tokens,
                                      &shape.position) == 3 &&
                          shape.sequences > 0 && shape.tokens > 0 && shape.position >= 0) {
      shapes.push_back(shape);
    } else if (constexpr std::string_view flag = "--seconds=";
               std::string_view(argument).starts_with(flag)) {
      seconds = std::stod(argument + flag.size());
    } else {
      flags.emplace_back(argument);
    }
  }
  const loaded_model loaded = load_model_here(std::get<serve_options>(parse_command_line(flags)));
  for (const step_shape shape : shapes) {
    const auto times = time_steps(loaded, shape, seconds);
    const double median = times[times.size() / 2];
    fmt::print("{:3} x {:4} @ {:5}: best {:8.2f} ms, median {:8.2f} ms, {:7.1f} tok/s\n",
               shape.sequences, shape.tokens, shape.position, times.front() * 1000, median * 1000,
               shape.sequences * shape.tokens / median);
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace troupe

int main(int argc, char** argv) {
  return troupe::run_program("step_times", troupe::run, argc, argv);
}
