#pragma once

#include <array>
#include <vector>

#include "gpu/handles.hpp"
#include "gpu/kernels/sampler.hpp"
#include "gpu/readout_rooms.hpp"
#include "gpu/step_layout.hpp"

namespace troupe::gpu {

/// Carries steps to the device and their tokens back, with no waiting before `collect`. A step is
/// `begin`, its kernels with `send_masks` before those that sample, and `end`.
class step_queue {
public:
  step_queue(cudaStream_t stream, const step_limits& limits, int max_tasks);

  step_view view(step_extent extent) const { return step_layout(extent).view(on_device_.get()); }
  logprob_report* reports() const { return reports_.get(); }
  /// Where a step's kernels count the rows of each expert.
  int* expert_tokens() const { return expert_tokens_.get(); }

  void begin(const batch& step, step_extent extent, std::span<const attention_task> tasks);
  void send_masks(std::span<const sample_request> outputs);
  bool has_readouts() const { return readouts_.is_wanted(ended_); }
  void read_out(tensor_view rows, const readout_params& params) {
    readouts_.fetch(ended_, rows, params);
  }
  void end();

  bool is_done() const;
  std::vector<sampled_token> collect();
  std::vector<std::int64_t> take_expert_tokens();

private:
  /// What an open step must have to itself.
  struct lane {
    pinned_array<std::byte> contents;
    pinned_array<std::byte> masks;
    device_array<token_id> choices_on_device;
    pinned_array<token_id> choices;
    pinned_array<logprob_report> reports;
    pinned_array<int> expert_tokens;  ///< Null without experts.
    std::vector<int> top_logprobs;    ///< By output.
    owned_event done;
    bool has_masks = false;
  };

  lane& lane_of(std::size_t step) { return lanes_[step % lanes_.size()]; }

  cudaStream_t stream_;
  step_limits limits_;
  std::size_t max_bytes_;
  device_array<std::byte> on_device_;
  device_array<std::byte> masks_on_device_;
  readout_rooms readouts_;
  device_array<logprob_report> reports_;
  device_array<int> expert_tokens_;
  std::vector<std::int64_t> collected_expert_tokens_;
  std::array<lane, max_open_steps> lanes_;
  std::size_t ended_ = 0;
  std::size_t collected_ = 0;
};

}  // namespace troupe::gpu
