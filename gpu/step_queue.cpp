#include "gpu/step_queue.hpp"

#include <algorithm>
#include <utility>

#include "base/assert.hpp"
#include "gpu/check.hpp"

namespace troupe::gpu {
namespace {

constexpr const char* run_a_step = "run a step";

bool has_masks(std::span<const sample_request> outputs) {
  return std::ranges::any_of(outputs, [](const auto& request) { return !request.mask.empty(); });
}

}  // namespace

step_queue::step_queue(cudaStream_t stream, const step_limits& limits, int max_tasks)
    : stream_(stream),
      limits_(limits),
      max_bytes_(step_layout::max_bytes(limits, max_tasks)),
      on_device_(make_device_array<std::byte>(max_bytes_, "a step")),
      masks_on_device_(make_device_array<std::byte>(max_mask_table_bytes(limits), "a step")),
      readouts_(stream),
      reports_(make_device_array<logprob_report>(limits.rows, "a step")),
      expert_tokens_(make_device_array<int>(limits.experts, "a step")),
      collected_expert_tokens_(limits.experts) {
  for (lane& each : lanes_) {
    each = {.contents = make_pinned_array<std::byte>(max_bytes_),
            .masks = make_pinned_array<std::byte>(max_mask_table_bytes(limits)),
            .choices_on_device = make_device_array<token_id>(limits.rows, "a step"),
            .choices = make_pinned_array<token_id>(limits.rows),
            .reports = make_pinned_array<logprob_report>(limits.rows),
            .expert_tokens = limits.experts > 0 ? make_pinned_array<int>(limits.experts) : nullptr,
            .done = make_event()};
    each.top_logprobs.reserve(limits.rows);
  }
}

void step_queue::begin(const batch& step, step_extent extent,
                       std::span<const attention_task> tasks) {
  TROUPE_ASSERT(ended_ - collected_ < lanes_.size());
  TROUPE_ASSERT(extent.rows <= limits_.rows && extent.outputs <= limits_.rows);
  lane& own = lane_of(ended_);
  own.has_masks = step.has_late_masks || has_masks(step.outputs);
  const step_header header{
      .last_choices = lane_of(ended_ + lanes_.size() - 1).choices_on_device.get(),
      .choices = own.choices_on_device.get(),
      .masks = own.has_masks ? reinterpret_cast<std::int32_t*>(masks_on_device_.get()) : nullptr};
  const std::size_t bytes =
      step_layout(extent).write({own.contents.get(), max_bytes_}, header, step, tasks, limits_);
  check(
      cudaMemcpyAsync(on_device_.get(), own.contents.get(), bytes, cudaMemcpyHostToDevice, stream_),
      run_a_step);
  if (limits_.experts > 0) {
    check(cudaMemsetAsync(expert_tokens_.get(), 0, limits_.experts * sizeof(int), stream_),
          run_a_step);
  }
  own.top_logprobs.clear();
  for (const sample_request& request : step.outputs) {
    own.top_logprobs.push_back(reported_alternatives(*request.params, limits_.vocabulary));
  }
  readouts_.begin(ended_, step.outputs);
}

void step_queue::send_masks(std::span<const sample_request> outputs) {
  const lane& own = lane_of(ended_);
  TROUPE_ASSERT(outputs.size() == own.top_logprobs.size());
  if (!own.has_masks || outputs.empty()) {
    return;
  }
  const std::size_t bytes = write_mask_table({own.masks.get(), max_mask_table_bytes(limits_)},
                                             outputs, limits_.vocabulary);
  check(cudaMemcpyAsync(masks_on_device_.get(), own.masks.get(), bytes, cudaMemcpyHostToDevice,
                        stream_),
        run_a_step);
}

void step_queue::end() {
  const lane& own = lane_of(ended_);
  const auto fetch = [&]<class Element>(Element* to, const Element* from, std::size_t count) {
    check(cudaMemcpyAsync(to, from, count * sizeof(Element), cudaMemcpyDeviceToHost, stream_),
          run_a_step);
  };
  const std::size_t outputs = own.top_logprobs.size();
  if (outputs > 0) {
    fetch(own.choices.get(), own.choices_on_device.get(), outputs);
  }
  if (std::ranges::any_of(own.top_logprobs, [](int count) { return count >= 0; })) {
    fetch(own.reports.get(), reports_.get(), outputs);
  }
  if (limits_.experts > 0) {
    fetch(own.expert_tokens.get(), expert_tokens_.get(), limits_.experts);
  }
  check(cudaEventRecord(own.done.get(), stream_), run_a_step);
  ++ended_;
}

bool step_queue::is_done() const {
  TROUPE_ASSERT(collected_ < ended_);
  // A failure is for `collect` to report.
  return cudaEventQuery(lanes_[collected_ % lanes_.size()].done.get()) != cudaErrorNotReady;
}

std::vector<sampled_token> step_queue::collect() {
  TROUPE_ASSERT(collected_ < ended_);
  const std::size_t step = collected_++;
  const lane& own = lane_of(step);
  check(cudaEventSynchronize(own.done.get()), run_a_step);
  for (int expert = 0; expert < limits_.experts; ++expert) {
    collected_expert_tokens_[expert] += own.expert_tokens.get()[expert];
  }
  std::vector<sampled_token> tokens(own.top_logprobs.size());
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    tokens[i].token = own.choices.get()[i];
    if (tokens[i].token != no_token && own.top_logprobs[i] >= 0) {
      const logprob_report& report = own.reports.get()[i];
      tokens[i].logprob = report.chosen;
      tokens[i].log_total = report.log_total;
      tokens[i].rank = report.given_rank;
      tokens[i].top.assign(report.top, report.top + own.top_logprobs[i]);
    }
  }
  readouts_.deliver(step, tokens);
  return tokens;
}

std::vector<std::int64_t> step_queue::take_expert_tokens() {
  return std::exchange(collected_expert_tokens_, std::vector<std::int64_t>(limits_.experts));
}

}  // namespace troupe::gpu
