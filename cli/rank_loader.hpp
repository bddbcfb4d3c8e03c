#pragma once

#include <functional>

#include "base/placed_model.hpp"
#include "cli/draft_plan.hpp"
#include "cli/rank_plans.hpp"

namespace troupe {

struct loaded_ranks {
  placed_model model;
  capacity room;  ///< What the tightest rank has.
};

struct planned_drafts {
  const draft_plan* plan = nullptr;
  std::vector<std::unique_ptr<backend>> devices;  ///< By replica, if there is a plan.
};

/// Puts each rank's share on its device, all at the same time. `vocabulary` is called once the
/// weights are there. Throws `error`.
loaded_ranks load_ranks(std::vector<std::unique_ptr<backend>> devices,
                        const std::vector<rank_plan>& plans, const model_spec& spec,
                        const parallel_options& parallel, planned_drafts drafts,
                        const std::function<int()>& vocabulary);

/// Of a replica's whole blocks.
kv_shape whole_kv(const rank_plan& any, const model_spec& spec);

}  // namespace troupe
