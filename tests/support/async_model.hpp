#pragma once

#include <climits>
#include <random>

#include "base/error.hpp"
#include "tests/support/hashing_model.hpp"
#include "workers/lost_blocks.hpp"

namespace troupe::test {

enum class model_call { submit, is_done, collect, choose };

struct device_script {
  std::uint64_t seed = 0;
  /// A step is done after a seeded number of calls of `is_done`, from the least to the most.
  int least_looks = 0;
  int most_looks = 0;
  /// The first such call after that many steps have been submitted throws `error`.
  model_call failing_call = model_call::submit;
  int good_steps = INT_MAX;
  bool stays_broken = true;  ///< Whether every later call throws too.
};

/// A `hashing_model` that takes its time and can fail, as an accelerator does.
class async_model : public hashing_model {
public:
  static constexpr const char* failure_text = "a fault that the test has planted";

  async_model(int blocks, int block_tokens, const device_script& script)
      : hashing_model(blocks, block_tokens),
        script_(script),
        random_(script.seed),
        lost_(blocks, block_tokens) {}

  void submit(const batch& step) override {
    enter(model_call::submit);
    hashing_model::submit(step);
    lost_.note_written(step);
    ++steps_;
    const int choices = script_.most_looks - script_.least_looks + 1;
    looks_left_.push_back(script_.least_looks + static_cast<int>(random_() % choices));
  }

  void choose(const batch& step) override {
    enter(model_call::choose);
    hashing_model::choose(step);
  }

  bool is_done() override {
    enter(model_call::is_done);
    return hashing_model::is_done() && looks_left_.front()-- <= 0;
  }

  std::vector<sampled_token> collect() override {
    enter(model_call::collect);
    auto choices = hashing_model::collect();
    looks_left_.pop_front();
    return choices;
  }

  void write_block(block_id block, std::span<const std::byte> from) override {
    hashing_model::write_block(block, from);
    lost_.note_written(block);
  }

  bool has_failed() const { return has_failed_; }
  bool has_lost(block_id block) const { return lost_.contains(block); }

  void kill() {
    script_.stays_broken = true;
    has_failed_ = true;
  }

  void replace() {
    forget_all();
    looks_left_.clear();
    lost_.lose_all();
    has_failed_ = false;
  }

private:
  void enter(model_call call) {
    if (has_failed_ ? script_.stays_broken
                    : call == script_.failing_call && steps_ >= script_.good_steps) {
      has_failed_ = true;
      throw error(error_kind::internal, failure_text);
    }
  }

  device_script script_;
  std::mt19937_64 random_;
  std::deque<int> looks_left_;  ///< For each open step.
  lost_blocks lost_;
  int steps_ = 0;
  bool has_failed_ = false;
};

}  // namespace troupe::test
