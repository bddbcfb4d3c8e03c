#include "model/dense_families.hpp"

#include <fmt/core.h>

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

/// Norms come only after the updates, and across all heads.
model_spec olmo_without_ropes(const config& model) {
  model_spec spec = llama_without_ropes(model, {.norm_epsilon = 1e-5});
  add_head_norms(spec);
  add_update_norms(spec);
  spec.norms_span_heads = true;
  spec.names.attention_norm = spec.names.feed_forward_norm = "";
  return spec;
}

model_spec as_qwen2(model_spec spec, const config& model) {
  spec.windows = qwen_windows(model, spec.layers);
  spec.names.qkv.has_bias = true;
  spec.names.attention_output.has_bias = false;
  return spec;
}

}  // namespace

model_spec llama(const config& model) {
  return with_mlp_bias(model);
}

model_spec wrapped_llama(const config& model) {
  return with_mlp_bias(model, {.layers = 32,
                               .hidden_size = 4096,
                               .heads = 32,
                               .feed_forward_size = 11'008,
                               .embedding_rows = 32'000,
                               .max_positions = 2048});
}

model_spec qwen2(const config& model) {
  return as_qwen2(llama_like(model), model);
}

model_spec qwen2_5_vl_text(const config& model) {
  model_spec spec = llama_without_ropes(model, {.kv_heads = 8, .norm_epsilon = 1e-5});
  rope_settings rope = usual_rope_settings(model, 1e6);
  rope.has_axes = true;
  add_rope(spec, model, rope);
  return as_qwen2(std::move(spec), model);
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

model_spec olmo2(const config& model) {
  model_spec spec = olmo_without_ropes(model);
  add_rope(spec, model, usual_rope_settings(model, 10000));
  return spec;
}

model_spec olmo3(const config& model) {
  model_spec spec = olmo_without_ropes(model);
  spec.windows =
      read_windows(model, spec.layers, [](int layer) { return (layer + 1) % 4 != 0; }, 4096);
  const double theta = model.positive("rope_theta", 5e5);
  add_ropes_by_window(spec, model, theta, theta);
  return spec;
}

}  // namespace troupe
