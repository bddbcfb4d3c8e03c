#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <thread>
#include <utility>
#include <vector>

#include "base/language_model.hpp"
#include "base/time.hpp"

namespace troupe {

struct stand_in_pace {
  duration step{};
  bool spins = false;  ///< While it waits for a step, as CUDA does by default. Otherwise it sleeps.
};

/// A device that computes nothing, and takes its steps one after the other, beside the host. An
/// answer recites `words`, from the place that is the request's one token in `logit_bias`.
class stand_in_gpu final : public language_model, private block_access {
public:
  stand_in_gpu(std::vector<token_id> words, stand_in_pace pace)
      : words_(std::move(words)), pace_(pace) {}

  // Any thread may ask for these two.
  std::int64_t collected_steps() const { return collected_steps_; }
  std::int64_t collected_tokens() const { return collected_tokens_; }

  void submit(const batch& step) override {
    std::vector<sampled_token> tokens;
    tokens.reserve(step.outputs.size());
    for (const sample_request& output : step.outputs) {
      const int answered = step.positions[output.row] + 1 - output.prompt_length;
      const token_id first = output.params->logit_bias.at(0).token;
      tokens.push_back({.token = words_[(first + answered) % words_.size()]});
    }
    last_end_ = std::max(last_end_, steady_clock::now()) + pace_.step;
    open_.push_back({last_end_, std::move(tokens)});
  }

  void choose(const batch& /*step*/) override {}

  bool is_done() override { return steady_clock::now() >= open_.front().end; }

  std::vector<sampled_token> collect() override {
    while (!is_done()) {
      if (!pace_.spins) {
        std::this_thread::sleep_until(open_.front().end);
      }
    }
    std::vector<sampled_token> tokens = std::move(open_.front().tokens);
    open_.pop_front();
    ++collected_steps_;
    collected_tokens_ += std::ssize(tokens);
    return tokens;
  }

  block_access& blocks() override { return *this; }

private:
  struct open_step {
    time_point end;
    std::vector<sampled_token> tokens;
  };

  std::size_t block_bytes() const override { return 0; }
  void read_block(block_id /*block*/, std::span<std::byte> /*into*/) override {}
  void write_block(block_id /*block*/, std::span<const std::byte> /*from*/) override {}

  std::vector<token_id> words_;
  stand_in_pace pace_;
  std::deque<open_step> open_;
  time_point last_end_;
  std::atomic<std::int64_t> collected_steps_ = 0;
  std::atomic<std::int64_t> collected_tokens_ = 0;
};

}  // namespace troupe
