#pragma once

#include <cstdint>

#include "cli/memory_division.hpp"
#include "cli/serve_options.hpp"
#include "engine/scheduler.hpp"
#include "model/step_tensors.hpp"

namespace troupe {

/// What a rank may have of its device, before the model is loaded.
struct device_room {
  bool is_accelerator = false;
  memory_status memory;
};

struct weight_load {
  number_type type = number_type::f32;
  std::size_t size_bytes = 0;
};

/// What a draft model takes of a rank's memory.
struct draft_load {
  std::size_t size_bytes = 0;   ///< Of its weights and a step's tensors.
  std::size_t block_bytes = 0;  ///< Of its KV, for each of the target's block numbers.
};

struct capacity {
  int max_model_len = 0;
  scheduler_limits limits;
};

/// The steps that the flags give a rank. Throws `error` if they do not go with the model.
decoder_shape plan_shape(const capacity_options& wanted, const model_spec& spec,
                         const rank_share& share, number_type weight_type, device_room device);

/// Fits the flags to a rank's share and memory. What does not fit is an `error` with the numbers.
class capacity_planner {
public:
  /// Comes before the weights are loaded, so that a hopeless start fails at once.
  capacity_planner(const capacity_options& options, const model_spec& spec, const rank_share& share,
                   weight_load weights, device_room device, draft_load draft = {},
                   memory_division division = {});

  /// All but the vocabulary, which the tokenizer knows, and the rule for micro-batches.
  const decoder_shape& shape() const { return shape_; }

  /// Final on a CPU, whose pages count only once they are touched. An accelerator gets no more.
  capacity fit_estimate() const;

  /// On an accelerator, given its memory after the warm-up.
  capacity fit_measurement(memory_status warm) const;

  const char* way_to_more_cache() const;

private:
  capacity fit_cache(std::int64_t spare_bytes, std::int64_t usual_bytes) const;
  /// With a draft model's KV for their blocks.
  std::int64_t bytes_of(std::int64_t pages) const;
  std::int64_t pages_within(std::int64_t budget_bytes) const;

  capacity_options options_;
  device_room device_;
  work_model costs_;
  decoder_shape shape_;
  draft_load draft_;
  memory_division division_;
  std::int64_t spare_bytes_ = 0;  ///< Beside the weights and a step's tensors.
};

}  // namespace troupe
