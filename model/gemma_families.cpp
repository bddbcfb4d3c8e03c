#include "model/gemma_families.hpp"

#include <cmath>

#include "model/llama_like.hpp"
#include "model/rope.hpp"

namespace troupe {
namespace {

constexpr int usual_window = 4096;

model_spec gemma_without_ropes(const config& model, int embedding_rows, int max_positions) {
  if (model.flag("use_bidirectional_attention", false)) {
    throw model.fault("use_bidirectional_attention", "is not supported");
  }
  model_spec spec = llama_without_ropes(model, {.head_size = 256,
                                                .kv_heads = 4,
                                                .tied_output = true,
                                                .activation_key = "hidden_activation",
                                                .activation = "gelu_pytorch_tanh",
                                                .layers = 26,
                                                .hidden_size = 2304,
                                                .heads = 8,
                                                .feed_forward_size = 9216,
                                                .embedding_rows = embedding_rows,
                                                .max_positions = max_positions});
  spec.attention_scale =
      static_cast<float>(1 / std::sqrt(model.scalar("query_pre_attn_scalar", 256)));
  spec.embedding_scale = static_cast<float>(std::sqrt(spec.hidden_size));
  spec.rounds_embedding_scale = true;
  spec.norms_add_one = true;
  add_update_norms(spec);
  spec.names.feed_forward_norm = "pre_feedforward_layernorm";
  return spec;
}

/// Null turns a cap off.
float read_cap(const config& model, std::string_view key, float usual) {
  if (model.has(key)) {
    return static_cast<float>(model.scalar(key));
  }
  return model.is_null(key) ? 0 : usual;
}

}  // namespace

model_spec gemma2(const config& model) {
  model_spec spec = gemma_without_ropes(model, 256'000, 8192);
  spec.windows =
      read_windows(model, spec.layers, [](int layer) { return layer % 2 == 0; }, usual_window);
  add_rope(spec, model, usual_rope_settings(model, 10000));
  spec.score_cap = read_cap(model, "attn_logit_softcapping", 50);
  spec.logit_cap = read_cap(model, "final_logit_softcapping", 30);
  return spec;
}

model_spec gemma3_text(const config& model) {
  model_spec spec = gemma_without_ropes(model, 262'208, 131'072);
  const auto slides = [&](int layer) {
    return (layer + 1) % model.size("sliding_window_pattern", 6) != 0;
  };
  spec.windows = read_windows(model, spec.layers, slides, usual_window);
  add_ropes_by_window(spec, model, model.positive("rope_theta", 1e6),
                      model.positive("rope_local_base_freq", 1e4));
  add_head_norms(spec);
  spec.score_cap = read_cap(model, "attn_logit_softcapping", 0);
  spec.logit_cap = read_cap(model, "final_logit_softcapping", 0);
  return spec;
}

}  // namespace troupe
