#pragma once

#include "model/decoder_pass.hpp"

namespace troupe {

/// The most rows that a matrix of the rank has to which adapters apply.
int widest_adapted_matrix(const model_spec& spec, const rank_share& share);

/// Gives the device the rank's share. Throws `error` if the rank cannot apply the adapter.
void load_adapter_share(const decoder_parts& parts, adapter_slot slot,
                        const adapter_weights& weights);

}  // namespace troupe
