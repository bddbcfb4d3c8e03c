#include "model/adapter_loading.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <new>

#include "base/assert.hpp"
#include "base/error.hpp"
#include "model/adapter_shares.hpp"

namespace troupe {
namespace {

void refuse_if_unfit(const decoder_parts& parts, const low_rank_update& update) {
  TROUPE_ASSERT(update.layer >= 0 && update.layer < parts.spec.layers && update.rank > 0);
  if (update.rank > parts.limits.adapters.rank) {
    throw error(fmt::format("the adapter has rank {}, but there is room only for rank {}",
                            update.rank, parts.limits.adapters.rank));
  }
  const bool is_feed_forward =
      update.matrix == adapted_matrix::up || update.matrix == adapted_matrix::down;
  if (is_feed_forward && !parts.adapts_feed_forward(update.layer)) {
    throw error(fmt::format(
        "the adapter updates the feed-forward of layer {}, which {}", update.layer,
        parts.spec.has_experts(update.layer)
            ? "has experts"
            : "replicas share under --enable-expert-parallel; serve it without that flag, or with "
              "--data-parallel-size 1"));
  }
}

const weight_matrix* base_of(const decoder_parts& parts, const low_rank_update& update) {
  const device_weights::layer& layer = parts.weights.layers[update.layer];
  const std::array matrices = {&layer.qkv, &layer.attention_output, &layer.up, &layer.down};
  return matrices.at(static_cast<std::size_t>(update.matrix))->get();
}

std::vector<matrix_update> share_of(const decoder_parts& parts, const adapter_weights& weights) {
  std::vector<matrix_update> matrices(matrix_number(parts.spec.layers));
  for (const low_rank_update& update : weights.updates) {
    refuse_if_unfit(parts, update);
    matrix_update& matrix = matrices[matrix_number(update.layer, update.matrix)];
    matrix.base = base_of(parts, update);
    matrix.parts.push_back(cut_share(update, parts.spec, parts.share));
    TROUPE_ASSERT(matrix.parts.size() <= max_matrix_parts);
  }
  std::erase_if(matrices, [](const matrix_update& matrix) { return matrix.parts.empty(); });
  for (matrix_update& matrix : matrices) {
    std::ranges::sort(matrix.parts, {}, &low_rank_update::first_output);
  }
  return matrices;
}

}  // namespace

int widest_adapted_matrix(const model_spec& spec, const rank_share& share) {
  return std::max(
      {spec.hidden_size,
       spec.is_latent() ? 0 : (share.heads.count + 2 * share.kv_heads.count) * spec.head_size,
       (spec.gated ? 2 : 1) * share.columns(spec.feed_forward_size).count});
}

void load_adapter_share(const decoder_parts& parts, adapter_slot slot,
                        const adapter_weights& weights) {
  TROUPE_ASSERT(slot >= 0 && slot < parts.limits.adapters.slots);
  try {
    parts.device.load_adapter(slot, share_of(parts, weights));
  } catch (const std::bad_alloc&) {
    throw error(error_kind::unavailable, "out of memory for the adapter; unload another");
  }
}

}  // namespace troupe
