#include "model/families.hpp"

#include <fmt/core.h>

#include <array>

#include "base/kv_shape.hpp"
#include "model/dense_families.hpp"
#include "model/encoder_families.hpp"
#include "model/expert_families.hpp"
#include "model/gemma_families.hpp"
#include "model/llama_like.hpp"
#include "model/rope.hpp"
#include "model/wrapper_families.hpp"

namespace troupe {
namespace {

constexpr int max_heads = 4096;

model_spec gpt2(const config& model) {
  if (model.flag("scale_attn_by_inverse_layer_idx", false)) {
    throw model.fault("scale_attn_by_inverse_layer_idx", "is not supported");
  }
  model_spec spec;
  spec.layers = read_layers(model, "n_layer", 12);
  spec.hidden_size = model.size("n_embd", 768);
  spec.heads = spec.kv_heads = model.size("n_head", 12);
  spec.head_size = spec.hidden_size / spec.heads;
  spec.feed_forward_size = model.size("n_inner", 4 * spec.hidden_size);
  spec.embedding_rows = model.size("vocab_size", 50257);
  spec.max_positions = model.size("n_positions", 1024);
  spec.norm = norm_kind::layer;
  spec.norm_epsilon = static_cast<float>(model.positive("layer_norm_epsilon", 1e-5));
  spec.feed_forward_activation = read_activation(model, "activation_function", "gelu_new");
  spec.tied_output = model.flag("tie_word_embeddings", true);
  spec.attention_scale = model.flag("scale_attn_weights", true) ? inverse_root(spec.head_size) : 1;
  spec.windows.resize(spec.layers);
  spec.rope_of_layer.assign(spec.layers, no_rope);
  spec.names = {
      .prefix = "transformer.",
      .transposed = true,
      .token_embedding = "wte",
      .position_embedding = "wpe",
      .final_norm = "ln_f",
      .output = "lm_head",
      .layer = "h.",
      .attention_norm = "ln_1",
      .qkv = {{"attn.c_attn"}, true},
      .attention_output = {{"attn.c_proj"}, true},
      .feed_forward_norm = "ln_2",
      .up = {{"mlp.c_fc"}, true},
      .down = {{"mlp.c_proj"}, true},
  };
  return spec;
}

struct family {
  std::string_view model_type;
  model_spec (*read)(const config&);
};

constexpr auto families = std::to_array<family>({
    {"llama", llama},
    {"qwen2", qwen2},
    {"qwen3", qwen3},
    {"mistral", mistral},
    {"granite", granite},
    {"smollm3", smollm3},
    {"phi3", phi3},
    {"olmo2", olmo2},
    {"olmo3", olmo3},
    {"gemma2", gemma2},
    {"gemma3_text", gemma3_text},
    {"gemma3", gemma3},
    {"mistral3", mistral3},
    {"idefics3", idefics3},
    {"smolvlm", idefics3},
    {"qwen2_5_vl", qwen2_5_vl},
    {"gpt2", gpt2},
    {"bert", bert},
    {"roberta", roberta},
    {"xlm-roberta", roberta},
    {"granitemoe", granite_moe},
    {"mixtral", mixtral},
    {"gpt_oss", gpt_oss},
    {"qwen2_moe", qwen2_moe},
    {"qwen3_moe", qwen3_moe},
    {"dots1", dots1},
    {"deepseek_v2", deepseek_v2},
    {"deepseek_v3", deepseek_v3},
});

const family& find_family(const config& model) {
  const std::string type = model.text("model_type");
  std::string known;
  for (const family& entry : families) {
    if (entry.model_type == type) {
      return entry;
    }
    known += fmt::format("{}{}", known.empty() ? "" : ", ", entry.model_type);
  }
  throw model.fault("model_type", fmt::format("'{}' is not supported; choose a model of one of "
                                              "these families: {}",
                                              type, known));
}

void check_shape(const config& model, const model_spec& spec) {
  if (spec.heads > max_heads) {
    throw model.fault("the model", fmt::format("passes the limit of {} heads", max_heads));
  }
  if (spec.head_size == 0 || spec.head_size % kv_granularity != 0 ||
      spec.head_size > max_head_size) {
    throw model.fault("the head size", fmt::format("is {}, but must be a multiple of {} up to {}",
                                                   spec.head_size, kv_granularity, max_head_size));
  }
  if (spec.heads % spec.kv_heads != 0) {
    throw model.fault(
        "num_key_value_heads",
        fmt::format("is {}, which does not divide the {} heads", spec.kv_heads, spec.heads));
  }
}

}  // namespace

model_spec read_model_spec(const config& model, std::optional<int> served_length) {
  const family& found = find_family(model);
  model_spec spec = found.read(model);
  check_shape(model, spec);
  choose_rope_factors(spec, served_length);
  return spec;
}

void round_embedding_scale(model_spec& spec, number_type type) {
  if (spec.rounds_embedding_scale) {
    std::array<std::byte, sizeof(float)> rounded{};
    store_number(type, rounded.data(), 0, spec.embedding_scale);
    spec.embedding_scale = load_number(type, rounded.data(), 0);
  }
}

}  // namespace troupe
