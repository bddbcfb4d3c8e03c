#include "workers/remote_model.hpp"

#include "workers/remote_parts.hpp"
#include "workers/shared_page_table.hpp"

namespace troupe {
namespace {

/// For a killed process to give back its memory.
constexpr std::chrono::seconds time_to_end{30};

class process_host final : public worker_host {
public:
  process_host(worker_setup setup, worker_briefing brief)
      : setup_(std::move(setup)), brief_(std::move(brief)) {
    for (int replica = 0; replica < setup_.layout.replicas; ++replica) {
      page_tables_.push_back(make_shared_memory());
    }
  }

  placed_model start() {
    const model_outline outline = start_process({});
    is_in_lockstep_ = outline.is_in_lockstep;
    placed_model model{.is_in_lockstep = outline.is_in_lockstep,
                       .is_on_accelerators = outline.is_on_accelerators};
    for (int replica = 0; replica < setup_.layout.replicas; ++replica) {
      model.replicas.push_back(make_replica(replica, outline));
    }
    return model;
  }

  std::optional<worker_loss> await_loss(std::stop_token stop) override {
    std::optional<worker_loss> loss = process_->await_loss(stop);
    // Replicas that step together compute each other's tokens.
    if (loss && is_in_lockstep_) {
      loss->replica = -1;
    }
    return loss;
  }

  void start_anew(std::stop_token stop) override {
    process_->give_up({"the worker is being replaced"});
    if (!process_->await_end(time_to_end, stop)) {
      throw error(error_kind::unavailable,
                  "the last one does not end, though it was killed; its device may need a reset");
    }
    start_process(stop);
    for (remote_blocks* each : blocks_) {
      each->reconnect(process_);
    }
  }

  void abandon() override { process_->give_up({"the server is stopping"}); }

  void reconnect(int rank) override { ranks_.at(rank)->reconnect(process_); }

private:
  model_outline start_process(const std::stop_token& stop) {
    process_ = std::make_shared<worker_process>(setup_, page_tables_);
    const auto give_up = [this] { process_->give_up({"the worker's start was broken off"}); };
    const std::stop_callback on_stop(stop, give_up);
    try {
      return brief_(*process_);
    } catch (...) {
      give_up();
      throw;
    }
  }

  model_replica make_replica(int index, const model_outline& outline) {
    const line_layout& layout = setup_.layout;
    model_replica replica;
    auto blocks =
        std::make_unique<remote_blocks>(process_, layout.of_blocks(index), outline.block_bytes,
                                        outline.blocks, outline.block_tokens);
    blocks_.push_back(blocks.get());
    replica.joined_blocks = std::move(blocks);
    const int first = index * layout.ranks_each;
    for (int rank = first; rank < first + layout.ranks_each; ++rank) {
      auto remote = std::make_unique<remote_rank>(process_, layout.of_rank(rank), *blocks_.back());
      ranks_.push_back(remote.get());
      replica.ranks.push_back(std::move(remote));
    }
    if (outline.draft) {
      replica.draft = std::make_unique<remote_draft>(*ranks_[first], *outline.draft);
    }
    if (outline.page_groups > 0) {
      replica.pages =
          map_page_table(page_tables_[index].number(), outline.page_groups, outline.blocks);
    }
    return replica;
  }

  worker_setup setup_;
  worker_briefing brief_;
  bool is_in_lockstep_ = false;
  std::vector<descriptor> page_tables_;
  std::shared_ptr<worker_process> process_;
  // The model owns these.
  std::vector<remote_rank*> ranks_;
  std::vector<remote_blocks*> blocks_;
};

}  // namespace

placed_model start_remote_model(worker_setup setup, worker_briefing brief) {
  auto host = std::make_shared<process_host>(std::move(setup), std::move(brief));
  placed_model model = host->start();
  model.host = std::move(host);
  return model;
}

}  // namespace troupe
