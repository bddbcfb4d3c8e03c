#include "model/decoder_pass.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/assert.hpp"
#include "model/draft_head_input.hpp"
#include "model/micro_batch.hpp"

namespace troupe {
namespace {

constexpr rank_group replica = rank_group::replica;
constexpr rank_group team = rank_group::team;

bool keeps_last_states(const model_spec& spec) {
  return !spec.kept_states.layers.empty() && spec.kept_states.layers.back() == spec.layers;
}

/// Alone, a rank can drop the rows that give no logits once the last layer has seen them. More
/// outputs than choices are those of a scored prompt, for whose few other rows no room is kept.
bool keeps_only_outputs(const decoder_parts& parts, step_extent extent) {
  const auto& pooling = parts.spec.pooling;
  const bool takes_one_row = !pooling || pooling->rules.kind == pooling_kind::first ||
                             pooling->rules.kind == pooling_kind::last;
  return takes_one_row && parts.share.in_team.size == 1 && !keeps_last_states(parts.spec) &&
         extent.outputs <= parts.limits.choices();
}

void take_outputs(const decoder_parts& parts, tensor_view out, tensor_view in, int first_output) {
  if (parts.spec.pooling) {
    parts.device.pool_outputs(out, in, first_output, parts.spec.pooling->rules.kind);
  } else {
    parts.device.select_outputs(out, in, first_output);
  }
}

/// One micro-batch's way through the model, in stages. A collective is the end of a stage.
class staged_pass {
public:
  staged_pass(const decoder_parts& parts, step_extent extent, int index)
      : parts_(parts),
        device_(parts.device),
        room_(parts.room),
        extent_(extent),
        rows_(index, extent, parts.share),
        residual_(room_.residual) {}

  static int stages(const model_spec& spec) { return spec.layers * stages_per_layer + 2; }

  void run_stage(int stage) {
    static constexpr std::array<void (staged_pass::*)(), stages_per_layer> of_a_layer = {
        &staged_pass::before_attention,    &staged_pass::make_heads, &staged_pass::attend,
        &staged_pass::before_feed_forward, &staged_pass::widen,      &staged_pass::narrow};
    if (is_over_) {
      return;
    }
    await();
    if (stage == 0) {
      sum(rows_.padded(residual_), replica);
    } else if (stage == stages(parts_.spec) - 1) {
      normalize(rows_.own(room_.normed), parts_.weights.final_norm);
      keep_states(parts_.spec.layers);
      gather(rows_.padded(room_.normed), replica);
    } else {
      layer_ = (stage - 1) / stages_per_layer;
      (this->*of_a_layer[(stage - 1) % stages_per_layer])();
    }
  }

  void await() {
    if (std::exchange(is_exchanging_, false)) {
      device_.team()->await(rows_.index());
    }
  }

private:
  static constexpr int stages_per_layer = 6;

  const device_weights::layer& weights() const { return parts_.weights.layers[layer_]; }
  int kv_layer() const { return parts_.kv_layers[layer_]; }
  bool is_latent() const { return parts_.spec.is_latent(); }
  tensor_view whole(tensor_view room) const { return room.slice(0, extent_.rows); }

  void before_attention() {
    normalize(rows_.own_in(room_.normed), weights().attention_norm);
    keep_states(layer_);
    gather(rows_.of(replica, room_.normed), replica);
  }

  /// Comes once the residual that enters `layer` has its last update.
  void keep_states(int layer) {
    const state_taps& taps = parts_.spec.kept_states;
    for (std::size_t tap = 0; tap < taps.layers.size(); ++tap) {
      if (taps.layers[tap] == layer) {
        device_.normalize(rows_.own(room_.kept_states[tap]), rows_.own(residual_), {},
                          taps.takes_final_norm ? parts_.weights.final_norm : norm_params{});
        gather(rows_.padded(room_.kept_states[tap]), replica);
      }
    }
  }

  void make_heads() {
    if (rows_.rows().count == 0) {
      return;
    }
    if (is_latent()) {
      make_latents(rows_.real_in(room_.normed));
    } else {
      const tensor_view in = parts_.spec.attends_to_joined_rows()
                                 ? joined_rows(parts_, extent_.rows)
                                 : rows_.real_in(room_.normed);
      device_.adapted_linear(rows_.real(room_.qkv), in, *weights().qkv, activation::none,
                             updates_of(adapted_matrix::qkv));
    }
    const int rope = parts_.spec.rope_of_layer[layer_];
    const rotation_tensors rotations = rope == no_rope ? rotation_tensors{} : room_.rotations[rope];
    device_.store_heads(
        *parts_.kv, kv_layer(), whole(room_.qkv),
        {weights().query_norm, is_latent() ? weights().latent.key_norm : weights().key_norm,
         rotations.usual, rotations.rebased, room_.rebased_queries, rows_.index(),
         room_.latent.keys, parts_.spec.norms_span_heads});
  }

  void make_latents(tensor_view in) {
    const device_weights::latent_parts& latent = weights().latent;
    device_.linear(rows_.real(room_.latent.keys), in, *latent.key_down, activation::none);
    if (latent.query_down != nullptr) {
      const tensor_view narrow = rows_.real(room_.latent.narrow_queries);
      device_.linear(narrow, in, *latent.query_down, activation::none);
      in = rows_.real(room_.latent.normed_queries);
      device_.normalize(in, narrow, {}, latent.query_norm);
    }
    const tensor_view queries = rows_.real(room_.latent.queries);
    device_.linear(queries, in, *weights().qkv, activation::none);
    device_.linear_by_head(rows_.real(room_.qkv), queries, *latent.absorbed_keys);
  }

  void attend() {
    const bool is_last = layer_ + 1 == parts_.spec.layers;
    const int team_size = parts_.share.in_team.size;
    if (is_last && extent_.outputs == 0 && team_size == parts_.share.in_replica.size &&
        !keeps_last_states(parts_.spec)) {
      end_early();
      return;
    }
    const bool drops_rows = is_last && keeps_only_outputs(parts_, extent_);
    if (rows_.rows().count > 0) {
      device_.attend(
          whole(is_latent() ? room_.latent.sums : room_.attended), whole(room_.qkv), *parts_.kv,
          kv_layer(),
          {parts_.spec.attention_scale, parts_.spec.windows[layer_], room_.rebased_queries,
           rows_.index(), parts_.spec.score_cap, weights().sinks});
      if (is_latent()) {
        device_.linear_by_head(rows_.real(room_.attended), rows_.real(room_.latent.sums),
                               *weights().latent.absorbed_values);
      }
      const tensor_view attended = drops_rows ? keep_outputs() : rows_.real(room_.attended);
      device_.adapted_linear(rows_.real_in(room_.update), attended, *weights().attention_output,
                             activation::none, updates_of(adapted_matrix::attention_output));
    }
    update_norm_ = &weights().attention_output_norm;
    sum(rows_.of(replica, room_.update), replica);
  }

  /// Only the keys and values were wanted. A collective tells each rank that all have stored
  /// theirs.
  void end_early() {
    is_over_ = true;
    if (parts_.share.in_replica.size > 1) {
      is_exchanging_ = true;
      device_.team()->all_reduce(
          {rows_.of(replica, room_.update).data, 1, parts_.share.in_replica.size},
          {replica, rows_.index()});
    }
  }

  /// Gives what they have attended to.
  tensor_view keep_outputs() {
    rows_ = micro_batch(0, {extent_.outputs, extent_.outputs}, parts_.share);
    has_only_outputs_ = true;
    residual_ = room_.output_residual;
    take_outputs(parts_, rows_.real(residual_), whole(room_.residual), 0);
    take_outputs(parts_, rows_.real(room_.output_inputs), whole(room_.attended), 0);
    return rows_.real(room_.output_inputs);
  }

  /// With experts on other ranks this is the dispatch, and `narrow` ends with the combine.
  void before_feed_forward() {
    const tensor_view normed = rows_.own_in(room_.normed);
    normalize(normed, weights().feed_forward_norm);
    if (weights().router != nullptr) {
      routing_params routing = parts_.spec.experts.routing;
      routing.choice_bias = weights().choice_bias;
      device_.linear(rows_.own(room_.scores), normed, *weights().router, activation::none);
      device_.route(rows_.own_in(room_.routes), rows_.own(room_.scores), rows_.first_own_row(),
                    routing);
      gather(rows_.of(team, room_.routes), team);
    }
    gather(rows_.of(team, room_.normed), team);
  }

  void widen() {
    if (weights().up != nullptr) {
      feed_forward(inner(), rows_.of(team, room_.normed), *weights().up,
                   parts_.spec.feed_forward_activation, adapted_matrix::up);
    }
  }

  void narrow() {
    const tensor_view update = rows_.of(team, room_.update);
    if (weights().down != nullptr) {
      feed_forward(update, inner(), *weights().down, activation::none, adapted_matrix::down);
    }
    if (weights().router != nullptr) {
      mix_experts(update, rows_.of(team, room_.normed), rows_.of(team, room_.routes));
    }
    update_norm_ = &weights().down_norm;
    sum(update, team);
  }

  void feed_forward(tensor_view out, tensor_view in, const weight_matrix& matrix,
                    activation function, adapted_matrix which) {
    if (parts_.adapts_feed_forward(layer_)) {
      device_.adapted_linear(out, in, matrix, function, updates_of(which));
    } else {
      device_.linear(out, in, matrix, function);
    }
  }

  adapter_params updates_of(adapted_matrix matrix) const {
    return {matrix_number(layer_, matrix), rows_.rows().first, has_only_outputs_};
  }

  /// The room is as wide as the widest layer's.
  tensor_view inner() const {
    tensor_view rows = rows_.of(team, room_.inner);
    rows.columns = parts_.share.columns(parts_.spec.dense_size(layer_)).count;
    return rows;
  }

  void mix_experts(tensor_view out, tensor_view in, tensor_view routes) {
    const expert_params experts{.up = weights().experts_up.get(),
                                .down = weights().experts_down.get(),
                                .function = parts_.spec.feed_forward_activation,
                                .first_expert = parts_.share.experts.first,
                                .has_shared = weights().down != nullptr,
                                .inner = room_.expert_inner,
                                .results = room_.expert_results};
    for (int first = 0; first < in.rows; first += parts_.limits.rows) {
      const int rows = std::min(parts_.limits.rows, in.rows - first);
      device_.mix_experts(out.slice(first, rows), in.slice(first, rows), routes.slice(first, rows),
                          experts);
    }
  }

  void normalize(tensor_view out, const norm_params& norm) {
    const tensor_view update = update_norm_ != nullptr ? rows_.own_in(room_.update) : tensor_view{};
    // Only now is the update summed over the ranks.
    if (update_norm_ != nullptr && update_norm_->weight != nullptr) {
      device_.normalize(update, update, {}, *update_norm_);
    }
    const tensor_view residual = rows_.own(residual_);
    if (parts_.spec.encoder) {
      device_.normalize(residual, residual, update, norm);
      device_.normalize(out, residual, {}, {});
    } else {
      device_.normalize(out, residual, update, norm);
    }
  }

  /// Completes each rank's own rows. Either way a row gets the same terms in the same order.
  void sum(tensor_view terms, rank_group group) {
    if (parts_.share.in(group).size == 1) {
      return;
    }
    is_exchanging_ = true;
    if (rows_.is_divided()) {
      device_.team()->reduce_scatter(terms, {group, rows_.index()});
    } else {
      device_.team()->all_reduce(terms, {group, rows_.index()});
    }
  }

  void gather(tensor_view parts, rank_group group) {
    if (rows_.is_divided() && parts_.share.in(group).size > 1) {
      is_exchanging_ = true;
      device_.team()->all_gather(parts, {group, rows_.index()});
    }
  }

  const decoder_parts& parts_;
  backend& device_;
  const step_tensors& room_;
  step_extent extent_;
  micro_batch rows_;
  tensor_view residual_;
  int layer_ = 0;
  const norm_params* update_norm_ = nullptr;  ///< Null until there is an update.
  bool has_only_outputs_ = false;
  bool is_exchanging_ = false;
  bool is_over_ = false;
};

void embed(const decoder_parts& parts, int rows) {
  const tensor_view residual = parts.room.residual.slice(0, rows);
  parts.device.embed(
      residual, parts.embedding(),
      {.first_entry = parts.share.entries.first, .scale = parts.spec.embedding_scale});
  if (parts.weights.position_embedding != nullptr) {
    parts.device.embed(residual, *parts.weights.position_embedding,
                       {.index = batch_column::positions, .adds_to_output = true});
  }
  if (parts.weights.token_type_embedding != nullptr) {
    parts.device.embed(residual, *parts.weights.token_type_embedding,
                       {.index = batch_column::token_types, .adds_to_output = true});
  }
}

/// The ranks' embeddings are yet to be summed, so only one has the features.
void place_features(const decoder_parts& parts) {
  for (const auto& [first_row, row_count, numbers] : parts.features) {
    const tensor_view rows = parts.room.residual.slice(first_row, row_count);
    if (parts.share.in_replica.index == 0) {
      parts.device.write(rows, numbers);
    } else {
      parts.device.write(rows, std::vector<float>(numbers.size()));
    }
  }
}

void make_rotations(const decoder_parts& parts, int rows) {
  for (std::size_t index = 0; index < parts.ropes.size(); ++index) {
    const device_rope& rope = parts.ropes[index];
    const auto& [usual, rebased] = parts.room.rotations[index];
    parts.device.rotations(usual.slice(0, rows), rebased, rope.angles);
    if (rope.scaling.weight != nullptr) {
      for (const tensor_view table : {usual.slice(0, rows), rebased.slice(0, rows)}) {
        parts.device.normalize(table, table, {}, rope.scaling);
      }
    }
  }
}

void make_logits(const decoder_parts& parts, tensor_view logits, tensor_view normed) {
  const weight_matrix& output = parts.output();
  const auto [rank, ranks] = parts.share.in_replica;
  if (ranks == 1) {
    parts.device.linear(logits, normed, output, activation::none);
    return;
  }
  const tensor_view all = parts.room.logit_parts.slice(0, ranks * logits.rows);
  parts.device.linear({all.row(rank * logits.rows), logits.rows, parts.share.entries.count}, normed,
                      output, activation::none);
  parts.device.team()->all_gather(all, {replica});
  parts.device.team()->await(0);
  parts.device.join_columns(logits, all);
}

void run_head(const decoder_parts& parts, tensor_view pooled, int first_output) {
  for (std::size_t index = 0; index < parts.weights.head.size(); ++index) {
    const tensor_view result = parts.room.head[index].slice(0, pooled.rows);
    parts.device.linear(result, pooled, *parts.weights.head[index],
                        parts.spec.pooling->head[index].function);
    pooled = result;
  }
  parts.device.read_out(pooled, {readout_kind::hidden_state, first_output});
}

/// Every rank of a replica draws the same tokens, and so has them for its next step.
void run_choice(const decoder_parts& parts, step_extent extent) {
  const step_tensors& room = parts.room;
  for (int done = 0; done < extent.outputs; done += room.hidden_states.rows) {
    const int rows = std::min(room.hidden_states.rows, extent.outputs - done);
    tensor_view hidden = room.normed.slice(done, rows);
    if (!keeps_only_outputs(parts, extent)) {
      hidden = room.hidden_states.slice(0, rows);
      take_outputs(parts, hidden, room.normed.slice(0, extent.rows), done);
    }
    if (parts.spec.pooling) {
      run_head(parts, hidden, done);
      continue;
    }
    const tensor_view logits = room.logits.slice(0, rows);
    make_logits(parts, logits, hidden);
    if (parts.spec.logit_cap > 0) {
      parts.device.soft_cap(logits, parts.spec.logit_cap);
    }
    parts.device.sample(logits, done);
    parts.device.read_out(logits, {readout_kind::logits, done});
    // The final norm's weight holds the logits' scale.
    parts.device.read_out(hidden, {readout_kind::hidden_state, done, 1 / parts.spec.logit_scale});
  }
}

void run_layers(const decoder_parts& parts, step_extent extent) {
  if (extent.rows > 0) {
    if (parts.spec.draft_head) {
      make_draft_head_input(parts, extent.rows);
    } else {
      embed(parts, extent.rows);
      place_features(parts);
    }
    make_rotations(parts, extent.rows);
  }
  staged_pass first(parts, extent, 0);
  staged_pass second(parts, extent, 1);
  // One stage behind, the second has a product to compute during each collective of the first, and
  // the other way round. It also finds the first one's keys and values stored.
  const int stages = staged_pass::stages(parts.spec);
  for (int stage = 0; stage <= stages; ++stage) {
    if (stage < stages) {
      first.run_stage(stage);
    }
    if (stage > 0 && extent.split_row > 0) {
      second.run_stage(stage - 1);
    }
  }
  first.await();
  second.await();
}

}  // namespace

void run_decoder(const decoder_parts& parts, step_extent extent) {
  TROUPE_ASSERT(extent.round_rows <= parts.limits.rows && extent.outputs <= extent.rows);
  if (extent.has_layers()) {
    run_layers(parts, extent);
  }
  if (extent.has_choice()) {
    run_choice(parts, extent);
  }
}

}  // namespace troupe
