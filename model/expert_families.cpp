#include "model/expert_families.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "model/latent_attention.hpp"
#include "model/llama_like.hpp"

namespace troupe {
namespace {

/// `key` names their number; transformers also writes that as `num_local_experts`.
routing_params read_routing(const config& model, std::string_view key) {
  key = !model.has(key) && model.has("num_local_experts") ? "num_local_experts" : key;
  const routing_params routing{.experts = model.size(key),
                               .choices = model.size("num_experts_per_tok")};
  if (routing.experts > max_experts) {
    throw model.fault(key, fmt::format("passes the limit of {} experts", max_experts));
  }
  if (routing.choices > std::min(routing.experts, max_expert_choices)) {
    throw model.fault("num_experts_per_tok",
                      fmt::format("is {}, but may be at most {}, and at most the {} experts",
                                  routing.choices, max_expert_choices, routing.experts));
  }
  return routing;
}

void read_groups(const config& model, routing_params& routing, const routing_params& usual) {
  routing.groups = model.size("n_group", usual.groups);
  routing.chosen_groups = model.size("topk_group", usual.chosen_groups);
  const int size = routing.experts / routing.groups;
  if (routing.experts % routing.groups != 0 || size < 2) {
    throw model.fault("n_group", fmt::format("must divide the {} experts into groups of at least 2",
                                             routing.experts));
  }
  if (routing.chosen_groups > routing.groups || routing.chosen_groups * size < routing.choices) {
    throw model.fault("topk_group",
                      "must be at most n_group, and leave num_experts_per_tok experts");
  }
}

template <class Rule>
std::vector<bool> layers_where(int layers, Rule has_experts) {
  std::vector<bool> by_layer(layers);
  for (int layer = 0; layer < layers; ++layer) {
    by_layer[layer] = has_experts(layer);
  }
  return by_layer;
}

/// Experts in every layer, with a softmax over the chosen ones.
expert_spec experts_throughout(const config& model, const model_spec& spec) {
  expert_spec experts{.routing = read_routing(model, "num_local_experts"),
                      .size = spec.feed_forward_size,
                      .by_layer = std::vector<bool>(spec.layers, true)};
  experts.routing.renormalizes = true;
  return experts;
}

/// Experts that are narrower than a dense layer, under the names that Qwen gave them.
model_spec with_narrow_experts(model_spec spec, const config& model, std::string_view count_key) {
  spec.experts.routing = read_routing(model, count_key);
  spec.experts.routing.renormalizes = model.flag("norm_topk_prob", false);
  spec.experts.size = model.size("moe_intermediate_size");
  spec.names.experts = {.router = "mlp.gate",
                        .expert = "mlp.experts.",
                        .up = {{"gate_proj", "up_proj"}},
                        .down = {{"down_proj"}}};
  return spec;
}

void add_shared_expert(model_spec& spec, int size, const std::string& module) {
  spec.experts.shared_size = size;
  spec.names.experts.shared_up = {{module + ".gate_proj", module + ".up_proj"}};
  spec.names.experts.shared_down = {{module + ".down_proj"}};
}

void route_by_sigmoid(model_spec& spec, const config& model, const routing_params& usual) {
  routing_params& routing = spec.experts.routing;
  routing.function = score_function::sigmoid;
  routing.scale = static_cast<float>(model.scalar("routed_scaling_factor", usual.scale));
  read_groups(model, routing, usual);
  spec.names.experts.choice_bias = "mlp.gate.e_score_correction_bias";
}

void share_experts_after_dense_layers(model_spec& spec, const config& model, int usual_dense) {
  const int dense_layers = model.integer("first_k_dense_replace", usual_dense);
  spec.experts.by_layer =
      layers_where(spec.layers, [&](int layer) { return layer >= dense_layers; });
  const int shared = model.size("n_shared_experts");
  if (shared > config::max_size / spec.experts.size) {
    throw model.fault("n_shared_experts",
                      fmt::format("passes the limit of {} columns together", config::max_size));
  }
  add_shared_expert(spec, shared * spec.experts.size, "mlp.shared_experts");
}

/// Each key has to be absent, or to have this JSON.
void refuse_all_but(const config& model,
                    std::initializer_list<std::pair<std::string_view, std::string_view>> settings) {
  for (const auto& [key, only] : settings) {
    if (model.has(key) && model.json_text(key) != only) {
      throw model.fault(key, fmt::format("is supported only as {} in this family", only));
    }
  }
}

model_spec qwen_moe(const config& model) {
  model_spec spec = with_narrow_experts(llama_like(model), model, "num_experts");
  const std::vector<int> dense = model.integers("mlp_only_layers");
  const int step = model.size("decoder_sparse_step", 1);
  spec.experts.by_layer = layers_where(spec.layers, [&](int layer) {
    return (layer + 1) % step == 0 && std::ranges::find(dense, layer) == dense.end();
  });
  return spec;
}

}  // namespace

model_spec granite_moe(const config& model) {
  model_spec spec = llama_like(model);
  add_granite_multipliers(spec, model);
  spec.experts = experts_throughout(model, spec);
  spec.names.experts = {.router = "block_sparse_moe.router.layer",
                        .up = {{"block_sparse_moe.input_linear"}},
                        .down = {{"block_sparse_moe.output_linear"}}};
  return spec;
}

model_spec mixtral(const config& model) {
  model_spec spec = llama_like(model, {.norm_epsilon = 1e-5, .rope_theta = 1e6});
  spec.windows.assign(spec.layers, model.has("sliding_window") ? model.size("sliding_window") : 0);
  spec.names.qkv.has_bias = spec.names.attention_output.has_bias = false;
  spec.experts = experts_throughout(model, spec);
  spec.names.experts = {.router = "block_sparse_moe.gate",
                        .expert = "block_sparse_moe.experts.",
                        .up = {{"w1", "w3"}},
                        .down = {{"w2"}}};
  return spec;
}

model_spec gpt_oss(const config& model) {
  for (const auto& [key, only] :
       {std::pair{"swiglu_limit", swiglu_limit}, {"swiglu_alpha", swiglu_slope}}) {
    if (const auto value = static_cast<float>(model.scalar(key, only)); value != only) {
      throw model.fault(key, fmt::format("is {}, but only {} is supported", value, only));
    }
  }
  // Versions of transformers differ in what they then assume.
  if (!model.has("rope_scaling") && !model.has("rope_parameters")) {
    throw model.fault("rope_scaling", "is missing");
  }
  model_spec spec = llama_like(
      model, {.head_size = 64, .kv_heads = 8, .norm_epsilon = 1e-5, .rope_theta = 150'000});
  spec.feed_forward_activation = activation::clamped_swiglu;
  spec.windows = read_windows(model, spec.layers, [](int layer) { return layer % 2 == 0; }, 128);
  spec.names.qkv.has_bias = spec.names.attention_output.has_bias =
      model.flag("attention_bias", true);
  spec.names.sinks = "self_attn.sinks";
  spec.experts = experts_throughout(model, spec);
  spec.names.experts = {.router = "mlp.router",
                        .up = {{"mlp.experts.gate_up_proj"}, true},
                        .down = {{"mlp.experts.down_proj"}, true},
                        .router_has_bias = true,
                        .interleaved = true};
  return spec;
}

model_spec qwen2_moe(const config& model) {
  model_spec spec = qwen_moe(model);
  if (model.flag("use_sliding_window", false)) {
    spec.windows = read_windows(model, spec.layers, [&](int layer) {
      return layer % 2 == 0 && layer < model.integer("max_window_layers", 28);
    });
  }
  spec.names.qkv.has_bias = model.flag("qkv_bias", true);
  spec.names.attention_output.has_bias = false;
  add_shared_expert(spec, model.size("shared_expert_intermediate_size"), "mlp.shared_expert");
  spec.names.experts.shared_gate = "mlp.shared_expert_gate";
  return spec;
}

model_spec qwen3_moe(const config& model) {
  model_spec spec = qwen_moe(model);
  if (model.flag("use_sliding_window", false)) {
    spec.windows.assign(spec.layers, model.size("sliding_window"));
  }
  add_head_norms(spec);
  return spec;
}

model_spec dots1(const config& model) {
  model_spec spec = with_narrow_experts(llama_like(model), model, "n_routed_experts");
  spec.windows = read_windows(model, spec.layers, [&](int layer) {
    return layer >= model.integer("max_window_layers", 62);
  });
  add_head_norms(spec);
  route_by_sigmoid(spec, model, {});
  share_experts_after_dense_layers(spec, model, 0);
  return spec;
}

model_spec deepseek_v2(const config& model) {
  // Groups there are worth their best expert. Other programs disagree on the scale of a sum of 1.
  refuse_all_but(model, {{"topk_method", "\"greedy\""},
                         {"scoring_func", "\"softmax\""},
                         {"norm_topk_prob", "false"},
                         {"moe_layer_freq", "1"},
                         {"mlp_bias", "false"}});
  model_spec spec =
      with_narrow_experts(with_latent_attention(model, true), model, "n_routed_experts");
  spec.experts.routing.scale = static_cast<float>(model.scalar("routed_scaling_factor", 1));
  share_experts_after_dense_layers(spec, model, 0);
  return spec;
}

model_spec deepseek_v3(const config& model) {
  refuse_all_but(
      model,
      {{"topk_method", "\"noaux_tc\""}, {"scoring_func", "\"sigmoid\""}, {"moe_layer_freq", "1"}});
  const auto is_on = [&](std::string_view key) { return model.flag(key, !model.is_null(key)); };
  model_spec spec = with_narrow_experts(with_latent_attention(model, is_on("rope_interleave")),
                                        model, "n_routed_experts");
  spec.experts.routing.renormalizes = is_on("norm_topk_prob");
  route_by_sigmoid(spec, model, {.groups = 8, .chosen_groups = 4, .scale = 2.5});
  share_experts_after_dense_layers(spec, model, 3);
  return spec;
}

}  // namespace troupe
