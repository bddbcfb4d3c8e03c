#pragma once

#include <vector>

#include "gpu/kernels/sampler.hpp"
#include "gpu/uploader.hpp"

namespace troupe::gpu {

/// Keeps the slots' biases and tallies on the device, so that a sequence sends them only once.
class sampler_slots {
public:
  sampler_slots(cudaStream_t stream, const step_limits& limits);

  slot_tables tables() const { return {vocabulary_, biases_.get(), tallies_.get()}; }

  /// Sends what the tables lack for the step's outputs.
  void prepare(const batch& step, uploader& link);

private:
  struct contents {
    std::uint64_t generation = 0;
    int tallied = 0;            ///< Positions.
    bool awaits_draft = false;  ///< The next request tells which tokens of one have stayed.
  };

  /// `request` is the first of its run to choose, and its row is at `position`.
  void prepare_slot(const sample_request& request, int position, bool has_draft, uploader& link);
  void send_tallies(const sample_request& request, int position, uploader& link);
  void add_tallies(const sample_request& request, int first_position, int count) const;

  cudaStream_t stream_;
  int vocabulary_;
  device_array<float> biases_;
  device_array<token_tally> tallies_;
  std::vector<contents> slots_;
  std::vector<float> host_biases_;
  std::vector<token_tally> host_tallies_;
};

}  // namespace troupe::gpu
