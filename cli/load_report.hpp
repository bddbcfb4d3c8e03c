#pragma once

#include <vector>

#include "cli/draft_plan.hpp"
#include "cli/rank_loader.hpp"

namespace troupe {

struct finished_load {
  const serve_options& options;
  const model_spec& spec;
  const std::vector<rank_plan>& plans;
  const draft_plan* draft;  ///< Null without one.
  const backend& device;
  const capacity& room;
  const kv_shape& kv;
};

/// Logs what was loaded, and how much room it has.
void report_load(const finished_load& load);

}  // namespace troupe
