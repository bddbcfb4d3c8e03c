#include "model/rank_share.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace troupe {
namespace {

/// Shares that differ by at most one.
row_range even_share(int count, group_place place) {
  const auto border = [&](std::int64_t index) {
    return static_cast<int>(count * index / place.size);
  };
  return {border(place.index), border(place.index + 1) - border(place.index)};
}

/// Wide shares come in whole panels of the CPU, which are up to 32 wide.
row_range column_share(int size, group_place place) {
  const int unit =
      size >= 256 * place.size ? 32 : (size >= aligned_columns * place.size ? aligned_columns : 1);
  const row_range units = even_share(divide_up(size, unit), place);
  return {units.first * unit, std::min(size, units.end() * unit) - units.first * unit};
}

int entries_per_rank(const model_spec& spec, int ranks) {
  return round_up(divide_up(spec.embedding_rows, ranks), aligned_columns);
}

/// A KV head stays with all the queries that read it, unless that would leave ranks without any.
void share_heads(const model_spec& spec, rank_share& share) {
  const int group = spec.heads / spec.kv_heads;
  const auto [rank, ranks] = share.in_replica;
  if (ranks <= spec.kv_heads) {
    share.kv_heads = even_share(spec.kv_heads, share.in_replica);
    share.heads = {share.kv_heads.first * group, share.kv_heads.count * group};
    return;
  }
  for (int head = 0; head < spec.kv_heads; ++head) {
    if (const row_range holders = even_share(ranks, {head, spec.kv_heads}); rank < holders.end()) {
      share.kv_heads = {head, 1};
      share.heads = even_share(group, {rank - holders.first, holders.count});
      share.heads.first += head * group;
      return;
    }
  }
}

}  // namespace

std::string obstacle_to(const team_layout& layout, const model_spec& spec) {
  const int tensor_ranks = layout.team.tensor_ranks;
  const int ranks = layout.team.size();
  const auto too_few = [](int count, const char* things, int holders) {
    return fmt::format("the model's {} {} cannot be divided among {} ranks", count, things,
                       holders);
  };
  if (spec.heads < tensor_ranks) {
    return too_few(spec.heads, "attention heads", tensor_ranks);
  }
  if (spec.norms_span_heads && tensor_ranks > 1) {
    return "the model's norms of queries and keys span all heads, so --tensor-parallel-size cannot "
           "divide those";
  }
  if (entries_per_rank(spec, tensor_ranks) * (tensor_ranks - 1) >= spec.embedding_rows) {
    return too_few(spec.embedding_rows, "tokens", tensor_ranks);
  }
  if (layout.deals_experts && !spec.has_experts()) {
    return "the model has no experts for --enable-expert-parallel";
  }
  if (layout.deals_experts && spec.experts.routing.experts < ranks) {
    return too_few(spec.experts.routing.experts, "experts", ranks);
  }
  for (int layer = 0; layer < spec.layers; ++layer) {
    const bool cuts_experts = spec.has_experts(layer) && !layout.deals_experts;
    for (const int size : {spec.dense_size(layer), cuts_experts ? spec.experts.size : 0}) {
      if (size > 0 && size < ranks) {
        return too_few(size, "feed-forward columns", ranks);
      }
    }
  }
  return {};
}

rank_share::rank_share(const model_spec& spec, const team_layout& layout, int rank)
    : in_replica(place_in(rank_group::replica, layout.team, rank)),
      in_team(place_in(rank_group::team, layout.team, rank)),
      most_entries(entries_per_rank(spec, in_replica.size)),
      entries{in_replica.index * most_entries,
              std::min(most_entries, spec.embedding_rows - in_replica.index * most_entries)},
      experts(
          even_share(spec.experts.routing.experts, layout.deals_experts ? in_team : group_place{})),
      expert_columns(
          column_share(spec.experts.size, layout.deals_experts ? group_place{} : in_team)) {
  share_heads(spec, *this);
}

row_range rank_share::columns(int size) const {
  return column_share(size, in_team);
}

}  // namespace troupe
