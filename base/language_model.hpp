#pragma once

#include <cstdint>
#include <vector>

#include "base/adapter_weights.hpp"
#include "base/batch.hpp"
#include "base/block_access.hpp"
#include "base/time.hpp"

namespace troupe {

/// A model, or a rank's share of it, with its KV storage, as a worker drives it. See `backend` for
/// the calls' rules.
class language_model {
public:
  virtual ~language_model() = default;

  /// Starts to write the batch's keys and values, and to choose a token for each of its outputs.
  /// If it throws `error`, it has opened no step, and the other steps are as they were.
  /// A rank that throws has aborted its team.
  virtual void submit(const batch& step) = 0;
  /// Ends a step that was submitted with late masks, now that its outputs have them. It comes
  /// before any other `submit`, and before the step is collected.
  virtual void choose(const batch& step) = 0;
  virtual bool is_done() = 0;
  virtual std::vector<sampled_token> collect() = 0;
  virtual std::vector<std::int64_t> take_expert_tokens() { return {}; }
  /// How long the last `submit` waited for other models to leave the device.
  virtual duration time_kept_out() const { return {}; }

  // Steps may be open during these two, but none that uses the slot.

  /// Fills an empty slot with the rank's share. If it throws `error`, all is as it was, and the
  /// team goes on.
  virtual void load_adapter(adapter_slot /*slot*/, const adapter_weights& /*weights*/) {}
  virtual void unload_adapter(adapter_slot /*slot*/) {}

  virtual block_access& blocks() = 0;
};

}  // namespace troupe
