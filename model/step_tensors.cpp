#include "model/step_tensors.hpp"

#include <algorithm>

namespace troupe {

namespace {

std::vector<tensor_view> make_head(const model_spec& spec, const decoder_shape& shape,
                                   const step_tensors::allocator& allocate) {
  std::vector<tensor_view> results;
  for (std::size_t index = 0; spec.pooling && index < spec.pooling->head.size(); ++index) {
    const bool is_last = index + 1 == spec.pooling->head.size();
    results.push_back(allocate(shape.logit_rows, spec.pooling->head[index].outputs,
                               is_last ? number_type::f32 : shape.input_type));
  }
  return results;
}

joining_tensors make_joining(const model_spec& spec, const decoder_shape& shape,
                             const step_tensors::allocator& allocate) {
  if (!spec.draft_head) {
    return {};
  }
  const int columns = std::max(spec.draft_head->mixer_inputs(), 2 * spec.hidden_size);
  const auto make = [&](number_type type) { return allocate(shape.limits.rows, columns, type); };
  const tensor_view joined = make(number_type::f32);
  return {make(number_type::f32), joined,
          shape.input_type == number_type::f32 ? joined : make(shape.input_type)};
}

}  // namespace

step_tensors step_tensors::make(const model_spec& spec, const rank_share& share,
                                const decoder_shape& shape, const allocator& allocate) {
  constexpr auto f32 = number_type::f32;
  const auto make = [&](int rows, int columns, number_type type) {
    return rows > 0 && columns > 0 ? allocate(rows, columns, type) : tensor_view{};
  };
  const int tensor_ranks = share.in_replica.size;
  const int rows = round_up(shape.limits.rows, tensor_ranks);
  const int team_rows = rows * (share.in_team.size / tensor_ranks);
  const int outputs = share.in_team.size == 1 ? shape.limits.choices() : 0;
  const int logit_rows = spec.pooling ? 0 : shape.logit_rows;
  const int hidden = spec.hidden_size;
  const int queries = share.heads.count * spec.head_size;
  const int attended = share.heads.count * spec.attended_head_size();
  const int keys = spec.is_latent() ? 0 : share.kv_heads.count * spec.head_size;
  const int latent_rows = spec.is_latent() ? rows : 0;
  int inner = 0;
  for (int layer = 0; layer < spec.layers; ++layer) {
    inner = std::max(inner, share.columns(spec.dense_size(layer)).count);
  }
  std::vector<rotation_tensors> rotations;
  for (const rope_spec& rope : spec.ropes) {
    const int rotated = 2 * static_cast<int>(rope.frequencies.size());
    rotations.push_back({make(rows, rotated, f32), make(rows, rotated, f32)});
  }
  std::vector<tensor_view> kept_states(spec.kept_states.layers.size());
  std::ranges::generate(kept_states, [&] { return make(rows, hidden, f32); });
  const routing_params& routing = spec.experts.routing;
  const int pairs = shape.limits.rows * std::min(routing.choices, share.experts.count);
  return {.residual = make(rows, hidden, f32),
          .rotations = std::move(rotations),
          .rebased_queries = make(spec.ropes.empty() ? 0 : rows, queries, f32),
          .qkv = make(rows, queries + 2 * keys, f32),
          .attended = make(rows, attended, shape.input_type),
          .latent = {make(latent_rows, spec.head_size, f32),
                     make(latent_rows, spec.latent.query_rank, f32),
                     make(latent_rows, spec.latent.query_rank, shape.input_type),
                     make(latent_rows, share.heads.count * spec.projected_head_size(),
                          shape.input_type),
                     make(latent_rows, share.heads.count * spec.latent.size, shape.input_type)},
          .scores = make(spec.has_experts() ? rows : 0,
                         routing.experts + (spec.names.experts.shared_gate.empty() ? 0 : 1), f32),
          .kept_states = std::move(kept_states),
          .joining = make_joining(spec, shape, allocate),
          .normed = make(team_rows, hidden, shape.input_type),
          .inner = make(team_rows, round_up(inner, aligned_columns), shape.input_type),
          .routes = make(spec.has_experts() ? team_rows : 0, route_columns(routing.choices), f32),
          .update = make(team_rows, hidden, f32),
          .expert_inner = make(pairs, share.expert_columns.count, shape.input_type),
          .expert_results = make(pairs, hidden, f32),
          .output_residual = make(outputs, hidden, f32),
          .output_inputs = make(outputs, attended, shape.input_type),
          .hidden_states = make(shape.logit_rows, hidden, shape.input_type),
          .logit_parts =
              make(tensor_ranks > 1 ? tensor_ranks * logit_rows : 0, share.most_entries, f32),
          .logits = make(logit_rows, spec.embedding_rows, f32),
          .head = make_head(spec, shape, allocate)};
}

std::size_t step_tensors::size_bytes(const model_spec& spec, const rank_share& share,
                                     const decoder_shape& shape) {
  std::size_t total = 0;
  const step_tensors room = make(spec, share, shape, [&](int rows, int columns, number_type type) {
    const tensor_view tensor{nullptr, rows, columns, type};
    total += tensor.size_bytes();
    return tensor;
  });
  return total + (share.in_team.size > 1 ? room.update.size_bytes() : 0);
}

}  // namespace troupe
