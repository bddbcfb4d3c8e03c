#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/expert_params.hpp"
#include "base/operation_params.hpp"
#include "model/draft_head_spec.hpp"
#include "model/pooling_spec.hpp"

namespace troupe {

/// The checkpoint's modules that make up one matrix product. Several are stacked in this order.
struct projection_names {
  std::vector<std::string> modules;
  bool has_bias = false;
};

struct expert_names {
  std::string router;
  std::string choice_bias;  ///< A tensor's whole name.
  /// Followed by the expert's number, a dot, and `up` or `down`. If it is empty, those two each
  /// hold all experts, along a first axis.
  std::string expert;
  projection_names up;
  projection_names down;
  projection_names shared_up;
  projection_names shared_down;
  std::string shared_gate;
  bool router_has_bias = false;
  /// As in gpt-oss: `up` and `down` name tensors of [experts, inputs, outputs], with "_bias" for
  /// their biases, and gates take turns with values. With ".weight" they have a row per output.
  bool interleaved = false;
};

/// Another `prefix` and `output` that a family's checkpoints may have.
struct name_layout {
  std::string prefix;
  std::string output;
};

/// Beside `qkv`, which makes only the queries.
struct latent_names {
  projection_names query_down;
  std::string query_norm;
  projection_names key_down;
  std::string key_norm;
  std::string key_up;  ///< Head by head, makes the part of a key that does not rotate, and a value.
};

/// Module names, to which ".weight" or ".bias" is added. An empty one is a part that the family
/// does not have.
struct weight_names {
  std::string prefix;  ///< Before all but `output`. Checkpoints of the bare model leave it out.
  bool transposed = false;  ///< The layers' matrices have a row per input.

  std::string token_embedding;
  std::string position_embedding;
  std::string final_norm;
  std::string output;

  std::string layer;  ///< Followed by the layer's number, a dot, and one of the names below.
  std::string attention_norm;
  projection_names qkv;
  std::string query_norm;
  std::string key_norm;
  projection_names attention_output;
  std::string attention_output_norm;  ///< Before the update joins the residual; so is `down_norm`.
  std::string feed_forward_norm;
  projection_names up;  ///< With the gate first, if there is one.
  projection_names down;
  std::string down_norm;
  expert_names experts;
  latent_names latent;
  std::string sinks;  ///< A tensor's whole name, within a layer.
  std::vector<name_layout> other_layouts;
};

struct expert_spec {
  routing_params routing;      ///< Without the bias, which is a layer's.
  int size = 0;                ///< Of each one's feed-forward.
  int shared_size = 0;         ///< 0 if no expert is shared.
  std::vector<bool> by_layer;  ///< Whether it has experts. Empty in a dense model.
};

/// Attention whose keys and values are products of one row for each token, which alone is cached.
/// Those products move to the queries and to the results, so that all heads attend to that row
/// itself. It is then the only KV head: the latent numbers, and a part of the keys that rotates.
struct latent_spec {
  int size = 0;        ///< 0 in any other attention.
  int query_rank = 0;  ///< Of the row that queries are made from; 0 if that is the layer's input.
  int fixed_size = 0;  ///< Of the part of a head's query and key that does not rotate.
  int value_size = 0;
  float norm_epsilon = 0;
  bool pairs_neighbours = false;  ///< In rotating, where others pair the two halves.
};

/// One kind of rotary positions.
struct rope_spec {
  /// The angle per position for each pair of a head's dimensions. Any further ones do not turn.
  std::vector<float> frequencies;
  float scale = 1;  ///< Of the dimensions that turn, in queries and in keys.

  // LongRoPE's frequencies for sequences of more than `short_length` tokens.
  int short_length = 0;
  std::vector<float> long_frequencies;

  rope_axes axes;
};

constexpr int no_rope = -1;

/// An encoder's tokens see both ways, and its norms replace the residual. The one that closes a
/// layer, or the embeddings, serves as the next `attention_norm`, or as the `final_norm`.
struct encoder_spec {
  int token_types = 0;
  int position_offset = 0;  ///< The rows of the positions' table before the first that is used.
  std::string token_type_embedding;
  std::string embedding_norm;
  std::string closing_norm;
  std::vector<head_layer> classifier;  ///< As a checkpoint with one would hold it.
};

/// All that the forward pass knows of a model. A family is a function that fills this in.
struct model_spec {
  int layers = 0;
  int hidden_size = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int feed_forward_size = 0;
  int embedding_rows = 0;
  int max_positions = 0;

  norm_kind norm = norm_kind::rms;
  float norm_epsilon = 0;
  bool norms_add_one = false;     ///< To the weights in the checkpoint.
  bool norms_span_heads = false;  ///< Those of queries and keys.
  activation feed_forward_activation = activation::silu;
  bool gated = false;
  bool tied_output = false;
  float attention_scale = 1;
  float embedding_scale = 1;
  bool rounds_embedding_scale = false;  ///< To the type that the model is served as.
  float logit_scale = 1;
  float score_cap = 0;  ///< A soft cap, as is `logit_cap`; 0 is none.
  float logit_cap = 0;
  std::vector<rope_spec> ropes;    ///< Empty if positions are learned.
  std::vector<int> rope_of_layer;  ///< One of `ropes`, or `no_rope`.
  std::vector<int> windows;        ///< By layer; 0 sees everything.
  expert_spec experts;
  latent_spec latent;

  std::optional<encoder_spec> encoder;
  std::optional<pooling_spec> pooling;  ///< Absent if the model generates.
  std::optional<draft_head_spec> draft_head;
  state_taps kept_states;  ///< For a head that drafts for this model.

  weight_names names;
  /// Tells apart the models that one checkpoint can be served as, whose KV cannot be exchanged.
  std::string variant;

  int query_size() const { return heads * head_size; }
  int kv_size() const { return kv_heads * head_size; }
  int qkv_size() const { return query_size() + 2 * kv_size(); }

  bool is_latent() const { return latent.size > 0; }
  /// Of a head's query as `qkv` makes it, and of its result as `attention_output` takes it.
  int projected_head_size() const { return head_size - latent.size + latent.fixed_size; }
  int attended_head_size() const { return is_latent() ? latent.value_size : head_size; }

  std::vector<int> qkv_rows() const {
    return is_latent() ? std::vector{heads * projected_head_size()}
                       : std::vector{query_size(), kv_size(), kv_size()};
  }
  bool attends_to_joined_rows() const { return draft_head && draft_head->joins_in_attention(); }
  int qkv_inputs() const {
    return latent.query_rank > 0 ? latent.query_rank
                                 : (attends_to_joined_rows() ? 2 : 1) * hidden_size;
  }

  bool has_experts() const { return !experts.by_layer.empty(); }
  bool has_experts(int layer) const { return has_experts() && experts.by_layer[layer]; }

  /// Of the feed-forward that every token takes: the layer's only one, or its shared expert.
  int dense_size(int layer) const {
    return has_experts(layer) ? experts.shared_size : feed_forward_size;
  }

  /// The weights that a token meets in all layers' matrices.
  std::int64_t layer_weights() const {
    std::int64_t rows = 0;
    for (int layer = 0; layer < layers; ++layer) {
      const int routed = has_experts(layer) ? experts.routing.choices * experts.size : 0;
      rows += (gated ? 3 : 2) * (dense_size(layer) + routed);
    }
    return rows * hidden_size + layers * attention_weights();
  }

  std::int64_t attention_weights() const {
    const std::int64_t hidden = hidden_size;
    if (!is_latent()) {
      return hidden * (qkv_size() + query_size());
    }
    const std::int64_t of_a_head =
        std::int64_t{projected_head_size()} * (qkv_inputs() + head_size) +
        latent.value_size * (latent.size + hidden);
    return hidden * (latent.query_rank + head_size) + heads * of_a_head;
  }

  bool needs_whole_runs() const { return pooling && pooling->rules.needs_whole_runs(); }
  /// No later run reads the KV of a whole one, so all layers can use the same room.
  int kv_layers() const { return needs_whole_runs() ? 1 : layers; }

  std::int64_t embedding_weights() const { return std::int64_t{embedding_rows} * hidden_size; }
};

}  // namespace troupe
