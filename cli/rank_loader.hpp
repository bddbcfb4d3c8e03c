#pragma once

#include <optional>

#include "base/placed_model.hpp"
#include "cli/draft_plan.hpp"
#include "cli/load_partner.hpp"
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

/// Puts each rank's share on its device, all at the same time. Without a `fixed_room`, the
/// cache gets what there is. Throws `error`.
loaded_ranks load_ranks(std::vector<std::unique_ptr<backend>> devices,
                        const std::vector<rank_plan>& plans, const model_spec& spec,
                        const parallel_options& parallel, planned_drafts drafts,
                        load_partner& partner, const std::optional<capacity>& fixed_room);

/// Of a replica's whole blocks.
kv_shape whole_kv(const rank_plan& any, const model_spec& spec);

}  // namespace troupe
