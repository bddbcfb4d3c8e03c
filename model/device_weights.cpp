#include "model/device_weights.hpp"

namespace troupe {

device_weights load_weights(backend& device, const model_spec& spec,
                            const weight_sources& sources) {
  const auto matrix = [&](const matrix_source& source) {
    return source.parts.empty() ? nullptr : device.load_matrix(source);
  };
  const auto stack = [&](const std::vector<matrix_source>& experts) {
    return experts.empty() ? nullptr : device.load_experts(experts);
  };
  const auto vector = [&](const std::vector<float>& values) {
    return values.empty() ? nullptr : device.upload(values);
  };
  const auto norm = [&](const norm_source& source) {
    return norm_params{spec.norm, spec.norm_epsilon, vector(source.weight), vector(source.bias)};
  };

  const auto latent = [&](const weight_sources::latent_parts& parts) {
    device_weights::latent_parts loaded{matrix(parts.query_down),   norm(parts.query_norm),
                                        matrix(parts.key_down),     norm(parts.key_norm),
                                        stack(parts.absorbed_keys), stack(parts.absorbed_values)};
    loaded.query_norm.epsilon = loaded.key_norm.epsilon = spec.latent.norm_epsilon;
    return loaded;
  };

  device_weights weights{.token_embedding = matrix(sources.token_embedding),
                         .position_embedding = matrix(sources.position_embedding),
                         .final_norm = norm(sources.final_norm),
                         .output = matrix(sources.output),
                         .token_type_embedding = matrix(sources.token_type_embedding)};
  for (const matrix_source& source : sources.head) {
    weights.head.push_back(matrix(source));
  }
  weights.joining = {norm(sources.joining.embedding_norm), norm(sources.joining.state_norm),
                     matrix(sources.joining.mixer)};
  for (const auto& layer : sources.layers) {
    weights.layers.push_back({.attention_norm = norm(layer.attention_norm),
                              .qkv = matrix(layer.qkv),
                              .query_norm = norm(layer.query_norm),
                              .key_norm = norm(layer.key_norm),
                              .attention_output = matrix(layer.attention_output),
                              .attention_output_norm = norm(layer.attention_output_norm),
                              .feed_forward_norm = norm(layer.feed_forward_norm),
                              .up = matrix(layer.up),
                              .down = matrix(layer.down),
                              .down_norm = norm(layer.down_norm),
                              .router = matrix(layer.router),
                              .choice_bias = vector(layer.choice_bias),
                              .experts_up = stack(layer.experts_up),
                              .experts_down = stack(layer.experts_down),
                              .sinks = vector(layer.sinks),
                              .latent = latent(layer.latent)});
  }
  return weights;
}

}  // namespace troupe
