#include "model/dense_families.hpp"

#include <fmt/core.h>

#include <cmath>

#include "model/llama_like.hpp"
#include "model/rope.hpp"

namespace troupe {
namespace {

std::vector<int> qwen_windows(const config& model, int layers) {
  if (!model.flag("use_sliding_window", false)) {
    return std::vector<int>(layers);
  }
  return read_windows(model, layers,
                      [&](int layer) { return layer >= model.integer("max_window_layers", 28); });
}

model_spec with_mlp_bias(const config& model, const llama_defaults& defaults = {}) {
  model_spec spec = llama_like(model, defaults);
  spec.names.up.has_bias = spec.names.down.has_bias = model.flag("mlp_bias", false);
  return spec;
}

/// Layers that see everything have the first, and those with a window the second.
void add_gemma_ropes(model_spec& spec, const config& model) {
  const config newer = model.section("rope_parameters");
  for (const std::string& key : newer.keys()) {
    if (key != "full_attention" && key != "sliding_attention") {
      throw newer.fault(key, "must stand under full_attention or sliding_attention");
    }
  }
  const config full = newer.section("full_attention");
  add_rope(spec, model,
           {.scaling = model.has("rope_scaling") ? model.section("rope_scaling") : full,
            .theta = full.positive("rope_theta", model.positive("rope_theta", 1e6))});
  add_rope(spec, model,
           {.scaling = newer.section("sliding_attention"),
            .theta = model.positive("rope_local_base_freq", 1e4)});
  for (int layer = 0; layer < spec.layers; ++layer) {
    spec.rope_of_layer[layer] = spec.windows[layer] > 0 ? 1 : 0;
  }
}

void refuse_gemma_extras(const config& model) {
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping"}) {
    if (model.has(key)) {
      throw model.fault(key, "is not supported");
    }
  }
  if (model.flag("use_bidirectional_attention", false)) {
    throw model.fault("use_bidirectional_attention", "is not supported");
  }
}

}  // namespace

model_spec llama(const config& model) {
  return with_mlp_bias(model);
}

model_spec qwen2(const config& model) {
  model_spec spec = llama_like(model);
  spec.windows = qwen_windows(model, spec.layers);
  spec.names.qkv.has_bias = true;
  spec.names.attention_output.has_bias = false;
  return spec;
}

model_spec qwen3(const config& model) {
  model_spec spec = llama_like(model, {.head_size = 128});
  spec.windows = qwen_windows(model, spec.layers);
  add_head_norms(spec);
  return spec;
}

model_spec mistral(const config& model) {
  model_spec spec = llama_like(model, {.kv_heads = 8});
  // Only null turns the window off.
  const bool slides = !model.is_null("sliding_window");
  spec.windows = read_windows(model, spec.layers, [&](int) { return slides; }, 4096);
  spec.names.qkv.has_bias = spec.names.attention_output.has_bias = false;
  return spec;
}

model_spec granite(const config& model) {
  model_spec spec = with_mlp_bias(model);
  add_granite_multipliers(spec, model);
  return spec;
}

model_spec smollm3(const config& model) {
  model_spec spec = with_mlp_bias(model, {.kv_heads = 4, .rope_theta = 2e6, .tied_output = true});
  // Despite the name, 1 marks a layer that rotates.
  const std::vector<int> marks = model.integers("no_rope_layers");
  if (model.has("no_rope_layers") && std::ssize(marks) < spec.layers) {
    throw model.fault("no_rope_layers", fmt::format("must name all {} layers", spec.layers));
  }
  for (int layer = 0; layer < spec.layers; ++layer) {
    if (marks.empty() ? (layer + 1) % model.size("no_rope_layer_interval", 4) == 0
                      : marks[layer] == 0) {
      spec.rope_of_layer[layer] = no_rope;
    }
  }
  const bool slides = model.flag("use_sliding_window", false) && model.has("sliding_window");
  spec.windows = read_windows(model, spec.layers, [&](int layer) {
    return slides && spec.rope_of_layer[layer] == no_rope;
  });
  return spec;
}

model_spec phi3(const config& model) {
  model_spec spec = llama_without_ropes(model, {.norm_epsilon = 1e-5});
  rope_settings rope = usual_rope_settings(model, 10000);
  rope.first_context = 4096;
  rope.may_be_partial = rope.has_old_longrope_names = true;
  add_rope(spec, model, rope);
  spec.windows.assign(spec.layers, model.has("sliding_window") ? model.size("sliding_window") : 0);
  spec.names.qkv = {{"self_attn.qkv_proj"}};
  spec.names.attention_output.has_bias = false;
  spec.names.up = {{"mlp.gate_up_proj"}};
  return spec;
}

model_spec gemma3_text(const config& model) {
  refuse_gemma_extras(model);
  model_spec spec = llama_without_ropes(model, {.head_size = 256,
                                                .kv_heads = 4,
                                                .tied_output = true,
                                                .activation_key = "hidden_activation",
                                                .activation = "gelu_pytorch_tanh"});
  const auto slides = [&](int layer) {
    return (layer + 1) % model.size("sliding_window_pattern", 6) != 0;
  };
  spec.windows = read_windows(model, spec.layers, slides, 4096);
  add_gemma_ropes(spec, model);
  spec.attention_scale =
      static_cast<float>(1 / std::sqrt(model.scalar("query_pre_attn_scalar", 256)));
  spec.embedding_scale = static_cast<float>(std::sqrt(spec.hidden_size));
  spec.rounds_embedding_scale = true;
  spec.norms_add_one = true;
  add_head_norms(spec);
  spec.names.attention_output_norm = "post_attention_layernorm";
  spec.names.feed_forward_norm = "pre_feedforward_layernorm";
  spec.names.down_norm = "post_feedforward_layernorm";
  return spec;
}

}  // namespace troupe
