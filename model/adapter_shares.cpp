#include "model/adapter_shares.hpp"

#include "base/assert.hpp"

namespace troupe {
namespace {

struct projection {
  int outputs;
  row_range kept;
};

void append(std::vector<float>& to, const std::vector<float>& from, std::ptrdiff_t first,
            std::ptrdiff_t count) {
  to.insert(to.end(), from.begin() + first, from.begin() + first + count);
}

low_rank_update without_weights(const low_rank_update& whole) {
  return {.layer = whole.layer, .matrix = whole.matrix, .rank = whole.rank, .scale = whole.scale};
}

low_rank_update keep_outputs(const low_rank_update& whole, const std::vector<projection>& stack) {
  low_rank_update own = without_weights(whole);
  own.inputs = whole.inputs;
  own.shrink = whole.shrink;
  const std::ptrdiff_t rank = whole.rank;
  int first = -whole.first_output;  // Of the projection, among the update's outputs.
  for (const auto& [outputs, kept] : stack) {
    if (first < 0) {
      own.first_output += kept.count;
    } else if (first < whole.outputs) {
      TROUPE_ASSERT(first + outputs <= whole.outputs);
      append(own.expand, whole.expand, (first + kept.first) * rank, kept.count * rank);
      own.outputs += kept.count;
    }
    first += outputs;
  }
  return own;
}

low_rank_update keep_inputs(const low_rank_update& whole, row_range kept) {
  TROUPE_ASSERT(whole.first_output == 0 && kept.end() <= whole.inputs);
  low_rank_update own = without_weights(whole);
  own.outputs = whole.outputs;
  own.expand = whole.expand;
  own.inputs = kept.count;
  for (std::ptrdiff_t row = 0; row < whole.rank; ++row) {
    append(own.shrink, whole.shrink, row * whole.inputs + kept.first, kept.count);
  }
  return own;
}

}  // namespace

low_rank_update cut_share(const low_rank_update& whole, const model_spec& spec,
                          const rank_share& share) {
  TROUPE_ASSERT(std::ssize(whole.shrink) == std::ptrdiff_t{whole.rank} * whole.inputs &&
                std::ssize(whole.expand) == std::ptrdiff_t{whole.rank} * whole.outputs);
  const auto columns_of = [&](row_range heads) {
    return row_range{heads.first * spec.head_size, heads.count * spec.head_size};
  };
  const projection queries{spec.query_size(), columns_of(share.heads)};
  const projection keys{spec.kv_size(), columns_of(share.kv_heads)};
  const projection inner{spec.feed_forward_size, share.columns(spec.feed_forward_size)};
  if (whole.matrix == adapted_matrix::qkv) {
    return keep_outputs(whole, {queries, keys, keys});
  }
  if (whole.matrix == adapted_matrix::up) {
    return keep_outputs(whole, std::vector(spec.gated ? 2 : 1, inner));
  }
  return keep_inputs(whole, whole.matrix == adapted_matrix::down ? inner.kept : queries.kept);
}

}  // namespace troupe
