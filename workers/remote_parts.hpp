#pragma once

// What stands in the server for the parts of a model that lie in a worker process.

#include <deque>
#include <memory>

#include "base/draft_model.hpp"
#include "base/language_model.hpp"
#include "workers/batch_wire.hpp"
#include "workers/lost_blocks.hpp"
#include "workers/worker_process.hpp"

namespace troupe {

/// Of a whole replica. Its callers take turns.
class remote_blocks final : public block_access {
public:
  remote_blocks(std::shared_ptr<worker_process> process, int line, std::size_t block_bytes,
                int blocks, int block_tokens)
      : process_(std::move(process)),
        line_(line),
        block_bytes_(block_bytes),
        lost_(blocks, block_tokens) {}

  void reconnect(std::shared_ptr<worker_process> process);
  void note_written(const batch& step) { lost_.note_written(step); }

  std::size_t block_bytes() const override { return block_bytes_; }
  void read_block(block_id block, std::span<std::byte> into) override;
  void write_block(block_id block, std::span<const std::byte> from) override;

private:
  std::mutex mutex_;
  std::shared_ptr<worker_process> process_;
  int line_;
  std::size_t block_bytes_;
  lost_blocks lost_;
};

/// A reply brings the steps that have finished, so one on a CPU takes a single call.
class remote_rank final : public language_model {
public:
  remote_rank(std::shared_ptr<worker_process> process, int line, remote_blocks& blocks)
      : link_{std::move(process)}, line_(line), blocks_(blocks) {}

  void reconnect(std::shared_ptr<worker_process> process) { link_ = {std::move(process)}; }
  std::vector<sampled_token> run_draft(const batch& step, const state_source& states);

  void submit(const batch& step) override;
  void choose(const batch& step) override;
  bool is_done() override;
  std::vector<sampled_token> collect() override;
  std::vector<std::int64_t> take_expert_tokens() override;
  void load_adapter(adapter_slot slot, const adapter_weights& weights) override;
  void unload_adapter(adapter_slot slot) override;
  block_access& blocks() override { return blocks_; }

private:
  /// All that ends with the process.
  struct link {
    std::shared_ptr<worker_process> process;
    batch_sender steps;
    batch_sender drafts;
    std::deque<finished_step> finished;
    std::vector<std::int64_t> expert_tokens;
    std::optional<time_point> polled_since;  ///< In vain.
  };

  void call(const wire_writer& request);

  link link_;
  int line_;
  remote_blocks& blocks_;
};

/// It shares the line of its rank, as it shares the rank's thread.
class remote_draft final : public draft_model {
public:
  remote_draft(remote_rank& rank, const draft_model_limits& limits)
      : rank_(rank), limits_(limits) {}

  draft_model_limits limits() const override { return limits_; }
  std::vector<sampled_token> run(const batch& step, const state_source& states) override {
    return rank_.run_draft(step, states);
  }

private:
  remote_rank& rank_;
  draft_model_limits limits_;
};

}  // namespace troupe
