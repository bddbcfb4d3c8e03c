#pragma once

#include "base/adapter_weights.hpp"
#include "model/rank_share.hpp"

namespace troupe {

/// The update of a rank's share of the matrix. One that is cut along its outputs keeps all of
/// `shrink`, and one that is cut along its inputs all of `expand`, so neither needs a collective.
low_rank_update cut_share(const low_rank_update& whole, const model_spec& spec,
                          const rank_share& share);

}  // namespace troupe
