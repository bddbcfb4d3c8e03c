#include "workers/remote_parts.hpp"

namespace troupe {

void remote_blocks::reconnect(std::shared_ptr<worker_process> process) {
  const std::scoped_lock lock(mutex_);
  process_ = std::move(process);
  lost_.lose_all();
}

void remote_blocks::read_block(block_id block, std::span<std::byte> into) {
  const std::scoped_lock lock(mutex_);
  if (lost_.contains(block)) {
    throw error(error_kind::unavailable, "that KV was lost with a worker; try again");
  }
  process_->call(line_, wire_writer(block_call::read, block)).read_into(into);
}

void remote_blocks::write_block(block_id block, std::span<const std::byte> from) {
  const std::scoped_lock lock(mutex_);
  process_->call(line_, wire_writer(block_call::write, block, from));
  lost_.note_written(block);
}

std::vector<sampled_token> remote_rank::run_draft(const batch& step, const state_source& states) {
  wire_writer request(rank_call::run_draft, states.from, states.rows);
  link_.drafts.write(step, request);
  return link_.process->call(line_, request).take<std::vector<sampled_token>>();
}

void remote_rank::submit(const batch& step) {
  blocks_.note_written(step);
  wire_writer request(rank_call::submit);
  link_.steps.write(step, request);
  call(request);
}

void remote_rank::choose(const batch& step) {
  wire_writer request(rank_call::choose);
  link_.steps.write_outputs(step, request);
  call(request);
}

bool remote_rank::is_done() {
  if (link_.finished.empty()) {
    call(wire_writer(rank_call::poll));
  }
  if (!link_.finished.empty()) {
    return true;
  }
  const time_point now = steady_clock::now();
  link_.polled_since = link_.polled_since.value_or(now);
  link_.process->check_patience(line_, now - *link_.polled_since);
  return false;
}

std::vector<sampled_token> remote_rank::collect() {
  if (link_.finished.empty()) {
    call(wire_writer(rank_call::collect));
  }
  finished_step step = std::move(link_.finished.front());
  link_.finished.pop_front();
  link_.polled_since.reset();
  link_.expert_tokens = std::move(step.expert_tokens);
  return std::move(step.tokens);
}

std::vector<std::int64_t> remote_rank::take_expert_tokens() {
  return std::exchange(link_.expert_tokens, {});
}

void remote_rank::load_adapter(adapter_slot slot, const adapter_weights& weights) {
  link_.process->attempt(line_, wire_writer(rank_call::load_adapter, slot, weights.updates));
}

void remote_rank::unload_adapter(adapter_slot slot) {
  link_.process->call(line_, wire_writer(rank_call::unload_adapter, slot));
}

void remote_rank::call(const wire_writer& request) {
  for (finished_step& step :
       link_.process->call(line_, request).take<std::vector<finished_step>>()) {
    link_.finished.push_back(std::move(step));
  }
}

}  // namespace troupe
