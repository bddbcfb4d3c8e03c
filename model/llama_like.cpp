#include "model/llama_like.hpp"

#include <fmt/core.h>

#include <cmath>

#include "model/rope.hpp"

namespace troupe {

activation read_activation(const config& model, std::string_view key, const char* fallback) {
  const std::string name = model.text(key, fallback);
  if (name == "silu" || name == "swish") {
    return activation::silu;
  }
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") {
    return activation::gelu_tanh;
  }
  if (name == "gelu") {
    return activation::gelu;
  }
  throw model.fault(key,
                    fmt::format("is '{}', but only silu, gelu and gelu_new are supported", name));
}

int read_layers(const config& model, std::string_view key, std::optional<int> fallback) {
  const int layers = model.size(key, fallback);
  if (layers > max_layers) {
    throw model.fault(key, fmt::format("passes the limit of {} layers", max_layers));
  }
  return layers;
}

std::vector<int> read_windows(const config& model, int layers,
                              const std::function<bool(int)>& slides,
                              std::optional<int> usual_size) {
  std::vector<int> windows(layers);
  const auto types = model.texts("layer_types");
  if (!types.empty() && std::ssize(types) != layers) {
    throw model.fault("layer_types", fmt::format("must name all {} layers", layers));
  }
  for (const std::string& type : types) {
    if (type != "full_attention" && type != "sliding_attention") {
      throw model.fault("layer_types", fmt::format("names '{}', but only full_attention and "
                                                   "sliding_attention are supported",
                                                   type));
    }
  }
  for (int layer = 0; layer < layers; ++layer) {
    if (types.empty() ? slides(layer) : types[layer] == "sliding_attention") {
      windows[layer] =
          model.size("sliding_window", model.is_null("sliding_window") ? std::nullopt : usual_size);
    }
  }
  return windows;
}

float inverse_root(int size) {
  return static_cast<float>(1 / std::sqrt(size));
}

model_spec llama_like(const config& model, const llama_defaults& defaults) {
  model_spec spec = llama_without_ropes(model, defaults);
  add_rope(spec, model, usual_rope_settings(model, defaults.rope_theta));
  return spec;
}

model_spec llama_without_ropes(const config& model, const llama_defaults& defaults) {
  model_spec spec;
  spec.layers = read_layers(model, "num_hidden_layers", defaults.layers);
  spec.hidden_size = model.size("hidden_size", defaults.hidden_size);
  spec.heads = model.size("num_attention_heads", defaults.heads);
  spec.kv_heads = model.is_null("num_key_value_heads")
                      ? spec.heads
                      : model.size("num_key_value_heads", defaults.kv_heads.value_or(spec.heads));
  spec.head_size =
      model.size("head_dim", defaults.head_size.value_or(spec.hidden_size / spec.heads));
  spec.feed_forward_size = model.size("intermediate_size", defaults.feed_forward_size);
  spec.embedding_rows = model.size("vocab_size", defaults.embedding_rows);
  spec.max_positions = model.size("max_position_embeddings", defaults.max_positions);
  spec.norm_epsilon = static_cast<float>(model.positive("rms_norm_eps", defaults.norm_epsilon));
  spec.feed_forward_activation =
      read_activation(model, defaults.activation_key, defaults.activation);
  spec.gated = true;
  spec.tied_output = model.flag("tie_word_embeddings", defaults.tied_output);
  spec.attention_scale = inverse_root(spec.head_size);
  spec.rope_of_layer.resize(spec.layers);
  spec.windows.resize(spec.layers);
  const bool attention_bias = model.flag("attention_bias", false);
  spec.names = {
      .prefix = "model.",
      .token_embedding = "embed_tokens",
      .final_norm = "norm",
      .output = "lm_head",
      .layer = "layers.",
      .attention_norm = "input_layernorm",
      .qkv = {{"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}, attention_bias},
      .attention_output = {{"self_attn.o_proj"}, attention_bias},
      .feed_forward_norm = "post_attention_layernorm",
      .up = {{"mlp.gate_proj", "mlp.up_proj"}},
      .down = {{"mlp.down_proj"}},
  };
  return spec;
}

void add_head_norms(model_spec& spec) {
  spec.names.query_norm = "self_attn.q_norm";
  spec.names.key_norm = "self_attn.k_norm";
}

void add_update_norms(model_spec& spec) {
  spec.names.attention_output_norm = "post_attention_layernorm";
  spec.names.down_norm = "post_feedforward_layernorm";
}

void add_granite_multipliers(model_spec& spec, const config& model) {
  // The residual is held divided by its multiplier, so that updates need none. Only RMS norms read
  // it, and they undo any scale but for their epsilon.
  const double update_scale = model.scalar("residual_multiplier", 1);
  spec.embedding_scale = static_cast<float>(model.scalar("embedding_multiplier", 1) / update_scale);
  spec.norm_epsilon = static_cast<float>(spec.norm_epsilon / (update_scale * update_scale));
  spec.attention_scale = static_cast<float>(model.scalar("attention_multiplier", 1));
  spec.logit_scale = static_cast<float>(1 / model.scalar("logits_scaling", 1));
}

}  // namespace troupe
