#pragma once

// A batch points into its sequences, so it crosses to the worker by a sender and a receiver.

#include <deque>
#include <map>

#include "base/batch.hpp"
#include "workers/protocol.hpp"

namespace troupe {

class batch_sender {
public:
  void write(const batch& step, wire_writer& into);
  /// All that `language_model::choose` may still read.
  void write_outputs(const batch& step, wire_writer& into);

private:
  void write_earlier_tokens(const sample_request& output, wire_writer& into);

  /// By slot, what the receiver has of the tokens that penalties read. Only what differs is sent.
  std::map<int, std::vector<token_id>> sequences_;
};

/// Its batch is valid until the next call. Outputs without a penalty have no earlier tokens.
class batch_receiver {
public:
  const batch& read(wire_reader& from);
  const batch& read_outputs(wire_reader& from);

private:
  batch step_;
  // What the batch points to.
  std::vector<std::vector<block_id>> tables_;
  std::vector<std::vector<float>> features_;
  std::deque<sampling_params> params_;
  std::vector<std::vector<std::uint32_t>> masks_;
  std::map<int, std::vector<token_id>> sequences_;
};

}  // namespace troupe
