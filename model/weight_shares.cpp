#include "model/weight_shares.hpp"

#include <algorithm>

namespace troupe {
namespace {

stored_tensor cut(const stored_tensor& part, bool along_rows, row_range range) {
  return along_rows ? part.cut_rows(range.first, range.count)
                    : part.cut_columns(range.first, range.count);
}

/// `ranges` has an entry for each part that there may be.
void keep_outputs(matrix_source& matrix, const std::vector<row_range>& ranges) {
  std::vector<float> bias;
  std::int64_t first_row = 0;
  for (std::size_t index = 0; index < matrix.parts.size(); ++index) {
    stored_tensor& part = matrix.parts[index];
    const row_range kept = ranges.at(index);
    if (!matrix.bias.empty()) {
      std::copy_n(matrix.bias.begin() + first_row + kept.first, kept.count,
                  std::back_inserter(bias));
    }
    first_row += part.shape[matrix.transposed ? 1 : 0];
    part = cut(part, !matrix.transposed, kept);
  }
  matrix.bias = std::move(bias);
}

/// The bias counts once in the sum over the ranks.
void keep_inputs(matrix_source& matrix, row_range kept) {
  for (stored_tensor& part : matrix.parts) {
    part = cut(part, matrix.transposed, kept);
  }
  if (kept.first > 0) {
    matrix.bias.clear();
  }
}

void keep_columns(matrix_source& up, matrix_source& down, row_range kept) {
  keep_outputs(up, {kept, kept});
  keep_inputs(down, kept);
}

void keep_matrices(std::vector<matrix_source>& stack, row_range kept) {
  stack.resize(kept.end());
  stack.erase(stack.begin(), stack.begin() + kept.first);
}

void keep_experts(weight_sources::layer& layer, const rank_share& share) {
  keep_matrices(layer.experts_up, share.experts);
  keep_matrices(layer.experts_down, share.experts);
  for (int expert = 0; expert < share.experts.count; ++expert) {
    keep_columns(layer.experts_up[expert], layer.experts_down[expert], share.expert_columns);
  }
}

}  // namespace

weight_sources cut_share(weight_sources whole, const model_spec& spec, const rank_share& share) {
  keep_outputs(whole.token_embedding, {share.entries});
  keep_outputs(whole.output, {share.entries});
  if (share.in_replica.index > 0) {
    whole.position_embedding = {};
    whole.token_type_embedding = {};
  }
  const auto columns_of = [](row_range heads, int size) {
    return row_range{heads.first * size, heads.count * size};
  };
  const row_range queries = columns_of(share.heads, spec.projected_head_size());
  const row_range keys = columns_of(share.kv_heads, spec.head_size);
  for (int index = 0; index < std::ssize(whole.layers); ++index) {
    weight_sources::layer& layer = whole.layers[index];
    keep_outputs(layer.qkv, {queries, keys, keys});
    keep_inputs(layer.attention_output, columns_of(share.heads, spec.attended_head_size()));
    if (spec.is_latent()) {
      keep_matrices(layer.latent.absorbed_keys, share.heads);
      keep_matrices(layer.latent.absorbed_values, share.heads);
    }
    if (!layer.sinks.empty()) {
      layer.sinks = std::vector(layer.sinks.begin() + share.heads.first,
                                layer.sinks.begin() + share.heads.end());
    }
    keep_columns(layer.up, layer.down, share.columns(spec.dense_size(index)));
    if (spec.has_experts(index)) {
      keep_experts(layer, share);
    }
  }
  return whole;
}

}  // namespace troupe
