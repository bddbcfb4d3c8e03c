// EAGLE-3's draft head.

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "model/checkpoint.hpp"
#include "model/draft_heads.hpp"
#include "model/families.hpp"
#include "model/head_common.hpp"
#include "model/llama_like.hpp"

namespace troupe {
namespace {

constexpr const char* taps_key = "eagle_aux_hidden_state_layer_ids";
constexpr int max_taps = 16;

void refuse_other_eagles(const config& model) {
  if (const char* key = "speculators_model_type"; model.text(key, "eagle3") != "eagle3") {
    throw model.fault(key, "is supported only as eagle3");
  }
  for (const char* key : {"norm_before_fc", "fc_norm", "norm_output"}) {
    if (model.flag(key, false)) {
      throw model.fault(key, "is not supported");
    }
  }
  if (const config eagle = model.section("eagle_config");
      !eagle.flag("use_aux_hidden_state", true)) {
    throw eagle.fault("use_aux_hidden_state", "is supported only as true");
  }
}

model_spec read_eagle3_layer(const config& layer, const tensor_store& tensors,
                             const std::string& scope) {
  if (const std::string type = layer.text("model_type");
      type != "llama" && type != "qwen2" && type != "qwen3") {
    throw layer.fault("model_type", "must be llama, qwen2 or qwen3 in an EAGLE-3 head");
  }
  model_spec spec = read_model_spec(layer);
  if (spec.layers != 1) {
    throw layer.fault("num_hidden_layers",
                      fmt::format("is {}, but an EAGLE-3 head has one layer", spec.layers));
  }
  // Some name their target's family, and have Llama's layer all the same.
  spec.names.qkv.has_bias = tensors.contains(scope + "self_attn.q_proj.bias");
  spec.names.query_norm = spec.names.key_norm = "";
  if (tensors.contains(scope + "self_attn.q_norm.weight")) {
    add_head_norms(spec);
  }
  spec.names.attention_norm = "";
  return spec;
}

std::vector<int> read_taps(const config& model, int target_layers) {
  std::vector<int> layers = model.integers(taps_key);
  if (layers.empty()) {
    // SGLang, whose key this is, names the layers that the states leave.
    for (const int layer : model.section("eagle_config").integers(taps_key)) {
      layers.push_back(std::min(layer, max_layers) + 1);
    }
  }
  if (layers.empty()) {
    layers = {2, target_layers / 2, target_layers - 3};
  }
  if (layers.size() > max_taps) {
    throw model.fault(taps_key, fmt::format("passes the limit of {} layers", max_taps));
  }
  std::ranges::sort(layers);
  for (const int layer : {layers.front(), layers.back()}) {
    if (layer < 0 || layer > target_layers) {
      throw error(
          fmt::format("the head reads the input of layer {}, but the target has {} layers; the "
                      "head was made for another model",
                      layer, target_layers));
    }
  }
  return layers;
}

template <class Integer>
std::vector<std::int64_t> read_integers(const raw_tensor& tensor) {
  std::vector<Integer> values(tensor.shape.front());
  tensor.source->read(tensor.offset_bytes, std::as_writable_bytes(std::span(values)));
  return {values.begin(), values.end()};
}

}  // namespace

bool is_eagle3_head(const config& model) {
  return model.has("speculators_model_type") || model.has("draft_vocab_size") ||
         names_architecture(model, "Eagle3");
}

model_spec read_eagle3_head(const config& model, const tensor_store& tensors,
                            const model_spec& target) {
  refuse_other_eagles(model);
  const bool is_nested = model.has("transformer_layer_config");
  const config settings = is_nested ? model.section("transformer_layer_config") : model;
  const bool is_numbered = is_nested || tensors.contains("layers.0.hidden_norm.weight");
  const std::string layer = is_numbered ? "layers.0." : "midlayer.";
  model_spec spec = read_eagle3_layer(settings, tensors, layer);

  const bool has_embedding = tensors.contains("embed_tokens.weight");
  if (model.has("target_hidden_size")) {
    require_same(model, "target_hidden_size", model.size("target_hidden_size"), target.hidden_size);
  }
  if (!model.has("target_hidden_size") || !has_embedding) {
    require_same(settings, "hidden_size", spec.hidden_size, target.hidden_size);
  }
  require_same(settings, "vocab_size", spec.embedding_rows, target.embedding_rows);
  spec.embedding_rows = model.size("draft_vocab_size", spec.embedding_rows);
  spec = as_head(std::move(spec), target,
                 {.joins = draft_head_spec::join_place::in_attention,
                  .taps = {read_taps(model, target.layers), false},
                  .norms_residual = model.flag("norm_before_residual", is_nested),
                  .layer = layer,
                  .embedding = has_embedding ? "embed_tokens" : "",
                  .embedding_norm = layer + "input_layernorm",
                  .state_norm = layer + "hidden_norm",
                  .mixer = "fc"});
  spec.names.output = "lm_head";
  return spec;
}

std::vector<token_id> read_target_tokens(const std::filesystem::path& folder,
                                         const model_spec& head) {
  const int count = head.embedding_rows;
  const int targets = head.draft_head->target_tokens;
  const checkpoint files(folder);
  if (count == targets && !files.contains("d2t")) {
    return {};
  }
  const raw_tensor table = files.raw("d2t");
  if (table.shape != std::vector<std::int64_t>{count} ||
      (table.dtype != "I64" && table.dtype != "I32")) {
    throw error(
        fmt::format("the tensor d2t must have {} integers, as draft_vocab_size says", count));
  }
  const std::vector<std::int64_t> offsets = table.dtype == "I64"
                                                ? read_integers<std::int64_t>(table)
                                                : read_integers<std::int32_t>(table);
  std::vector<token_id> tokens;
  for (int own = 0; own < count; ++own) {
    if (offsets[own] < -own || offsets[own] >= targets - own) {
      throw error(
          fmt::format("the tensor d2t leads from token {} to none of the target's {}; the head was "
                      "made for another model",
                      own, targets));
    }
    tokens.push_back(static_cast<token_id>(own + offsets[own]));
  }
  return tokens;
}

}  // namespace troupe
