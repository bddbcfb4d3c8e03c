#include "model/gguf/architectures.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/excerpt.hpp"
#include "base/matrix_source.hpp"
#include "model/gguf/architecture_keys.hpp"
#include "model/llama_like.hpp"

namespace troupe {
namespace {

int count_layers(architecture_keys& keys) {
  const int layers = keys.size("block_count");
  if (layers > max_layers) {
    throw keys.fault("block_count", fmt::format("passes the limit of {} layers", max_layers));
  }
  return layers;
}

std::vector<float> read_factors(const gguf_file& file, std::string_view name, int pairs) {
  const stored_tensor factors = file.tensor(name);
  if (factors.shape != std::vector<std::int64_t>{pairs}) {
    throw file.fault(fmt::format("must have {} numbers in the tensor {}", pairs, in_quotes(name)));
  }
  std::vector<float> values = read_floats(factors);
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    throw file.fault(fmt::format("has a number that is not finite in {}", in_quotes(name)));
  }
  return values;
}

json yarn_scaling(architecture_keys& keys) {
  json yarn{{"rope_type", "yarn"},
            {"factor", keys.positive("rope.scaling.factor")},
            {"beta_fast", keys.number("rope.scaling.yarn_beta_fast", 0)},
            {"beta_slow", keys.number("rope.scaling.yarn_beta_slow", 0)}};
  if (keys.has("rope.scaling.yarn_attn_factor")) {
    yarn["attention_factor"] = keys.positive("rope.scaling.yarn_attn_factor");
  }
  return yarn;
}

/// LongRoPE's factors are tensors, and so is what Llama 3's scaling comes to.
json rope_scaling(architecture_keys& keys, int pairs) {
  const gguf_file& file = keys.file();
  const std::string type = keys.text("rope.scaling.type", "linear");
  if (type == "longrope" || file.contains("rope_factors_long.weight")) {
    return {{"rope_type", "longrope"},
            {"short_factor", read_factors(file, "rope_factors_short.weight", pairs)},
            {"long_factor", read_factors(file, "rope_factors_long.weight", pairs)},
            {"attention_factor", keys.positive("rope.scaling.attn_factor", 1)}};
  }
  if (type != "none" && type != "linear" && type != "yarn") {
    throw keys.fault("rope.scaling.type",
                     fmt::format("is {}, but only none, linear, yarn and longrope are supported",
                                 in_quotes(type)));
  }
  const double factor = keys.number("rope.scaling.factor", keys.number("rope.scale_linear", 0));
  const bool is_scaled = type == "yarn" || (type == "linear" && factor != 0 && factor != 1);
  if (file.contains("rope_freqs.weight")) {
    if (is_scaled) {
      throw keys.fault("rope.scaling.factor", "is not supported beside rope_freqs.weight");
    }
    return {{"rope_type", "divided"}, {"divisors", read_factors(file, "rope_freqs.weight", pairs)}};
  }
  if (!is_scaled) {
    return nullptr;
  }
  return type == "yarn" ? yarn_scaling(keys) : json{{"rope_type", "linear"}, {"factor", factor}};
}

/// What the architectures with rotary positions share.
json rotary_model(architecture_keys& keys, const char* model_type, bool may_be_partial = false) {
  const int hidden = keys.size("embedding_length");
  const int heads = keys.size("attention.head_count");
  const int context = keys.size("context_length");
  const int head_size = keys.size("attention.key_length", hidden / heads);
  keys.require("attention.value_length", head_size);
  if (!may_be_partial) {
    // The family would refuse it too, but only after this key has been held against a tensor.
    keys.require("rope.dimension_count", head_size);
  }
  const int rotated = keys.size("rope.dimension_count", head_size);
  return {
      {"model_type", model_type},
      {"num_hidden_layers", count_layers(keys)},
      {"hidden_size", hidden},
      {"intermediate_size", keys.size("feed_forward_length")},
      {"num_attention_heads", heads},
      {"num_key_value_heads", keys.size("attention.head_count_kv", heads)},
      {"head_dim", head_size},
      {"rms_norm_eps", keys.positive("attention.layer_norm_rms_epsilon")},
      {"max_position_embeddings", context},
      {"original_max_position_embeddings",
       keys.size("rope.scaling.original_context_length", context)},
      {"rope_theta", keys.positive("rope.freq_base", 1e4)},
      // The half keeps the product with the head's size from being rounded down.
      {"partial_rotary_factor", rotated == head_size ? 1 : (rotated + 0.5) / head_size},
      {"rope_scaling", rope_scaling(keys, rotated / 2)},
  };
}

json with_experts(architecture_keys& keys, json model) {
  model["num_local_experts"] = keys.size("expert_count");
  model["num_experts_per_tok"] = keys.size("expert_used_count");
  return model;
}

/// Mistral and Mixtral are converted to this too.
json llama_config(architecture_keys& keys) {
  return keys.integer("expert_count", 0) > 0 ? with_experts(keys, rotary_model(keys, "mixtral"))
                                             : rotary_model(keys, "llama");
}

json granite_config(architecture_keys& keys) {
  // For Granite, this key says whether positions rotate at all.
  if (!keys.flag("rope.scaling.finetuned", true)) {
    throw keys.fault("rope.scaling.finetuned", "is supported only as true");
  }
  json model = keys.integer("expert_count", 0) > 0
                   ? with_experts(keys, rotary_model(keys, "granitemoe"))
                   : rotary_model(keys, "granite");
  model["embedding_multiplier"] = keys.positive("embedding_scale", 1);
  model["residual_multiplier"] = keys.positive("residual_scale", 1);
  model["attention_multiplier"] =
      keys.positive("attention.scale", inverse_root(model["head_dim"].get<int>()));
  model["logits_scaling"] = keys.positive("logit_scale");
  return model;
}

json qwen_moe_config(architecture_keys& keys, const char* model_type) {
  json model = with_experts(keys, rotary_model(keys, model_type));
  model["moe_intermediate_size"] =
      keys.size("expert_feed_forward_length",
                keys.size("feed_forward_length") / keys.size("expert_used_count"));
  return model;
}

json qwen2_moe_config(architecture_keys& keys) {
  json model = qwen_moe_config(keys, "qwen2_moe");
  model["shared_expert_intermediate_size"] =
      keys.size("expert_shared_feed_forward_length", keys.size("feed_forward_length"));
  return model;
}

json qwen3_moe_config(architecture_keys& keys) {
  json model = qwen_moe_config(keys, "qwen3_moe");
  model["norm_topk_prob"] = true;
  return model;
}

json phi3_config(architecture_keys& keys) {
  json model = rotary_model(keys, "phi3", /*may_be_partial=*/true);
  if (keys.integer("attention.sliding_window", 0) != 0) {
    model["sliding_window"] = keys.size("attention.sliding_window");
  }
  return model;
}

/// Unless the file lists them, all layers slide but the last of each `usual_period`.
void add_windows(architecture_keys& keys, json& model, int usual_period) {
  constexpr std::string_view key = "attention.sliding_window_pattern";
  const int layers = count_layers(keys);
  const bool is_listed = keys.has_list(key);
  if (is_listed && std::ssize(keys.numbers(key)) != layers) {
    throw keys.fault(key, fmt::format("must name all {} layers", layers));
  }
  const bool has_window = keys.integer("attention.sliding_window", 0) != 0;
  for (int layer = 0; layer < layers; ++layer) {
    const bool slides =
        is_listed ? keys.numbers(key)[layer] != 0 : (layer + 1) % keys.size(key, usual_period) != 0;
    model["layer_types"].push_back(slides && has_window ? "sliding_attention" : "full_attention");
  }
  if (has_window) {
    model["sliding_window"] = keys.size("attention.sliding_window");
  }
}

/// No key holds the scale of Gemma's queries. It follows from the head's size, except in the 27B
/// models, which only their number of layers tells apart.
json gemma_config(architecture_keys& keys, const char* model_type, int layers_of_27b, int period) {
  json model = rotary_model(keys, model_type);
  model["query_pre_attn_scalar"] =
      count_layers(keys) == layers_of_27b
          ? keys.size("embedding_length") / keys.size("attention.head_count")
          : model["head_dim"].get<int>();
  add_windows(keys, model, period);
  if (keys.number("final_logit_softcapping", 0) != 0) {
    model["final_logit_softcapping"] = keys.positive("final_logit_softcapping");
  }
  return model;
}

/// For the architectures whose layers all have one base.
json with_one_rope_base(architecture_keys& keys, json model) {
  const double base = model["rope_theta"].get<double>();
  if (keys.positive("rope.freq_base_swa", base) != base) {
    throw keys.fault("rope.freq_base_swa", "is supported only as the same as rope.freq_base");
  }
  return model;
}

json gemma2_config(architecture_keys& keys) {
  json model = gemma_config(keys, "gemma2", 46, 2);
  model["sliding_window"] = keys.size("attention.sliding_window");
  model["attn_logit_softcapping"] = keys.positive("attn_logit_softcapping");
  model["final_logit_softcapping"] = keys.positive("final_logit_softcapping");
  return with_one_rope_base(keys, std::move(model));
}

json gemma3_config(architecture_keys& keys) {
  json model = gemma_config(keys, "gemma3_text", 62, 6);
  model["rope_local_base_freq"] = keys.positive("rope.freq_base_swa", 1e4);
  return model;
}

/// OLMo 3 is converted to this too.
json olmo_config(architecture_keys& keys) {
  json model =
      rotary_model(keys, keys.integer("attention.sliding_window", 0) != 0 ? "olmo3" : "olmo2");
  add_windows(keys, model, 4);
  return with_one_rope_base(keys, std::move(model));
}

json gpt_oss_config(architecture_keys& keys) {
  json model = with_experts(keys, rotary_model(keys, "gpt_oss"));
  model["intermediate_size"] = keys.size("expert_feed_forward_length");
  add_windows(keys, model, 2);
  if (model["rope_scaling"].is_object()) {
    model["rope_scaling"]["truncate"] = false;  // As in the published models. It has no key.
  }
  return with_one_rope_base(keys, std::move(model));
}

json gpt2_config(architecture_keys& keys) {
  return {{"model_type", "gpt2"},
          {"n_layer", count_layers(keys)},
          {"n_embd", keys.size("embedding_length")},
          {"n_inner", keys.size("feed_forward_length")},
          {"n_head", keys.size("attention.head_count")},
          {"n_positions", keys.size("context_length")},
          {"layer_norm_epsilon", keys.positive("attention.layer_norm_epsilon")}};
}

struct architecture {
  std::string_view name;
  json (*read)(architecture_keys&);
  bool has_paired_heads = false;
};

constexpr auto architectures = std::to_array<architecture>({
    {"llama", llama_config, true},
    {"qwen2", [](architecture_keys& keys) { return rotary_model(keys, "qwen2"); }},
    {"qwen3", [](architecture_keys& keys) { return rotary_model(keys, "qwen3"); }},
    {"qwen2moe", qwen2_moe_config},
    {"qwen3moe", qwen3_moe_config},
    {"granite", granite_config, true},
    {"granitemoe", granite_config, true},
    {"smollm3", [](architecture_keys& keys) { return rotary_model(keys, "smollm3"); }, true},
    {"phi3", phi3_config},
    {"olmo2", olmo_config},
    {"gemma2", gemma2_config},
    {"gemma3", gemma3_config},
    {"gpt-oss", gpt_oss_config},
    {"gpt2", gpt2_config},
});

void refuse_accessories(const gguf_file& file) {
  const std::string kind = file.metadata().text("general.type", "model");
  if (kind == "adapter") {
    throw file.fault("is an adapter, not a model; Troupe takes adapters in PEFT's form");
  }
  if (kind == "mmproj" || file.metadata().text("general.architecture", "") == "clip") {
    throw file.fault("is a projector for images or sound (mmproj); give the language model's file");
  }
  if (kind != "model") {
    throw file.metadata().fault("general.type", fmt::format("is {}, not 'model'", in_quotes(kind)));
  }
}

const architecture& find_architecture(const gguf_file& file) {
  refuse_accessories(file);
  const std::string name = file.metadata().text("general.architecture");
  std::string known;
  for (const architecture& entry : architectures) {
    if (entry.name == name) {
      return entry;
    }
    known += fmt::format("{}{}", known.empty() ? "" : ", ", entry.name);
  }
  throw file.metadata().fault("general.architecture",
                              fmt::format("{} is not supported; choose a model of one of these: {}",
                                          in_quotes(name), known));
}

/// Keys that any architecture may have, with the values that ask for nothing.
void accept_idle_keys(architecture_keys& keys, const json& model) {
  keys.integer("vocab_size", 0);
  keys.flag("rope.scaling.finetuned", false);
  if (!keys.flag("attention.causal", true)) {
    throw keys.fault("attention.causal", "is supported only as true");
  }
  keys.require("expert_count", model.value("num_local_experts", 0));
  keys.require("expert_used_count", model.value("num_experts_per_tok", 0));
  keys.require("expert_shared_feed_forward_length",
               model.value("shared_expert_intermediate_size", 0));
  keys.require("expert_group_count", 0);
  keys.require("expert_group_used_count", 0);
}

}  // namespace

config read_gguf_config(const gguf_file& file) {
  const architecture& found = find_architecture(file);
  architecture_keys keys(file, std::string(found.name));
  json model = found.read(keys);
  accept_idle_keys(keys, model);
  keys.refuse_unasked();
  model["vocab_size"] = file.tensor("token_embd.weight").shape.front();
  model["tie_word_embeddings"] = !file.contains("output.weight");
  return {std::make_shared<const json>(std::move(model)),
          file.parts().front().string() + ", in the terms of config.json: "};
}

bool has_paired_heads(const gguf_file& file) {
  return find_architecture(file).has_paired_heads;
}

}  // namespace troupe
