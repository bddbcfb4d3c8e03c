#include "model/encoder_families.hpp"

#include <fmt/core.h>

#include "model/llama_like.hpp"

namespace troupe {
namespace {

void refuse_other_mathematics(const config& model) {
  if (const std::string kind = model.text("position_embedding_type", "absolute");
      kind != "absolute") {
    throw model.fault("position_embedding_type",
                      fmt::format("is '{}', but only absolute is supported", kind));
  }
  for (const char* key : {"is_decoder", "add_cross_attention"}) {
    if (model.flag(key, false)) {
      throw model.fault(key, "is not supported");
    }
  }
  // Such models name a stock family, and bring code that computes something else.
  if (model.section("auto_map").has("AutoModel")) {
    throw model.fault("auto_map", "names code of the model's own, which is not supported");
  }
}

}  // namespace

model_spec bert(const config& model) {
  refuse_other_mathematics(model);
  model_spec spec;
  spec.layers = read_layers(model, "num_hidden_layers", 12);
  spec.hidden_size = model.size("hidden_size", 768);
  spec.heads = spec.kv_heads = model.size("num_attention_heads", 12);
  spec.head_size = spec.hidden_size / spec.heads;
  spec.feed_forward_size = model.size("intermediate_size", 3072);
  spec.embedding_rows = model.size("vocab_size");
  spec.max_positions = model.size("max_position_embeddings", 512);
  spec.norm = norm_kind::layer;
  spec.norm_epsilon = static_cast<float>(model.positive("layer_norm_eps", 1e-12));
  spec.feed_forward_activation = read_activation(model, "hidden_act", "gelu");
  spec.attention_scale = inverse_root(spec.head_size);
  spec.windows.resize(spec.layers);
  spec.rope_of_layer.assign(spec.layers, no_rope);
  spec.encoder = {
      .token_types = model.size("type_vocab_size", 2),
      .token_type_embedding = "embeddings.token_type_embeddings",
      .embedding_norm = "embeddings.LayerNorm",
      .closing_norm = "output.LayerNorm",
      .classifier = {{"bert.pooler.dense", spec.hidden_size, true, activation::tanh},
                     {"classifier", 1}},
  };
  spec.names = {
      .prefix = "bert.",
      .token_embedding = "embeddings.word_embeddings",
      .position_embedding = "embeddings.position_embeddings",
      .layer = "encoder.layer.",
      .qkv = {{"attention.self.query", "attention.self.key", "attention.self.value"}, true},
      .attention_output = {{"attention.output.dense"}, true},
      .feed_forward_norm = "attention.output.LayerNorm",
      .up = {{"intermediate.dense"}, true},
      .down = {{"output.dense"}, true},
  };
  return spec;
}

model_spec roberta(const config& model) {
  model_spec spec = bert(model);
  const int padding = model.integer("pad_token_id", 1);
  if (padding < 0 || padding >= spec.max_positions - 1) {
    throw model.fault("pad_token_id",
                      fmt::format("is {}, which leaves the model no positions after it", padding));
  }
  spec.encoder->position_offset = padding + 1;
  spec.max_positions -= padding + 1;
  spec.names.prefix = "roberta.";
  spec.encoder->classifier[0].module = "classifier.dense";
  spec.encoder->classifier[1].module = "classifier.out_proj";
  return spec;
}

bool is_encoder_family(std::string_view model_type) {
  return model_type == "bert" || model_type == "roberta" || model_type == "xlm-roberta";
}

}  // namespace troupe
