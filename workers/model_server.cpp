#include "workers/model_server.hpp"

#include <atomic>
#include <thread>
#include <tuple>

#include "base/failure_of.hpp"
#include "base/time_slice.hpp"
#include "workers/batch_wire.hpp"

namespace troupe {
namespace {

/// The server orders calls on different lines, such as a step and the reading of its blocks. This
/// carries that order into the process, so that a call sees the work of all that have replied.
std::atomic<unsigned> replies = 0;

/// `answer` adds its results to a reply that says that all went well.
template <class Answer>
void answer_calls(line& caller, Answer answer) {
  while (std::optional<wire_reader> request = caller.receive()) {
    std::ignore = replies.load(std::memory_order_acquire);
    wire_writer reply(error_info{});
    if (const error_info failure = failure_of([&] { answer(*request, reply); });
        !failure.message.empty()) {
      reply = wire_writer(failure);
    }
    replies.fetch_add(1, std::memory_order_release);
    caller.send(reply);
  }
}

class rank_server {
public:
  rank_server(language_model& model, draft_model* draft) : model_(model), draft_(draft) {}

  void operator()(wire_reader& request, wire_writer& reply) {
    switch (request.take<rank_call>()) {
      case rank_call::submit:
        submit(steps_.read(request));
        break;
      case rank_call::choose:
        model_.choose(steps_.read_outputs(request));
        ++whole_steps_;
        break;
      case rank_call::poll:
        break;
      case rank_call::collect:
        collect();
        break;
      case rank_call::load_adapter:
        load_adapter(request);
        return;
      case rank_call::unload_adapter:
        model_.unload_adapter(request.take<adapter_slot>());
        return;
      case rank_call::run_draft:
        reply.write(run_draft(request));
        return;
    }
    while (whole_steps_ > 0 && model_.is_done()) {
      collect();
    }
    reply.write(std::exchange(finished_, {}));
  }

private:
  void submit(const batch& step) {
    model_.submit(step);
    whole_steps_ += step.has_late_masks ? 0 : 1;
  }

  void collect() {
    finished_.push_back({model_.collect(), model_.take_expert_tokens()});
    --whole_steps_;
  }

  void load_adapter(wire_reader& request) {
    adapter_slot slot = no_adapter;
    adapter_weights weights;
    request.read(slot, weights.updates);
    model_.load_adapter(slot, weights);
  }

  std::vector<sampled_token> run_draft(wire_reader& request) {
    const auto from = request.take<state_source::origin>();
    const auto rows = request.take<std::vector<row_range>>();
    return draft_->run(drafts_.read(request), {from, rows});
  }

  language_model& model_;
  draft_model* draft_;
  batch_receiver steps_;
  batch_receiver drafts_;
  int whole_steps_ = 0;  ///< The open ones that await no masks.
  std::vector<finished_step> finished_;
};

void serve_blocks(line& caller, block_access& blocks) {
  std::vector<std::byte> bytes;
  answer_calls(caller, [&](wire_reader& request, wire_writer& reply) {
    const auto call = request.take<block_call>();
    const auto block = request.take<block_id>();
    bytes.resize(blocks.block_bytes());
    if (call == block_call::read) {
      blocks.read_block(block, bytes);
      reply.write(bytes);
    } else {
      request.read_into(std::span(bytes));
      blocks.write_block(block, bytes);
    }
  });
}

}  // namespace

void serve_model(placed_model& model, const line_layout& layout, std::span<line> lines) {
  std::vector<std::jthread> threads;
  for (int index = 0; index < layout.replicas; ++index) {
    model_replica& replica = model.replicas.at(index);
    threads.emplace_back(serve_blocks, std::ref(lines[layout.of_blocks(index)]),
                         std::ref(replica.blocks()));
    for (int rank = 0; rank < layout.ranks_each; ++rank) {
      line& caller = lines[layout.of_rank(index * layout.ranks_each + rank)];
      threads.emplace_back([&caller, &replica, &model, rank] {
        if (model.is_on_accelerators) {
          shorten_time_slice(worker_slice);
        }
        answer_calls(caller, rank_server(*replica.ranks.at(rank), replica.draft.get()));
      });
    }
  }
  // The server asks whether this process is frozen.
  answer_calls(lines[line_layout::control], [](wire_reader&, wire_writer&) {});
}

}  // namespace troupe
