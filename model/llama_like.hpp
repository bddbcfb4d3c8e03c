#pragma once

// What the families have in common.

#include <functional>
#include <optional>

#include "model/config.hpp"
#include "model/model_spec.hpp"

namespace troupe {

constexpr int max_layers = 1024;

/// What a family takes for keys that its config leaves out.
struct llama_defaults {
  std::optional<int> head_size;  ///< Or else the hidden size over the heads.
  std::optional<int> kv_heads;   ///< Or else the heads, as also for null.
  double norm_epsilon = 1e-6;
  double rope_theta = 10000;
  bool tied_output = false;
  const char* activation_key = "hidden_act";
  const char* activation = "silu";
  // Only a wrapper's text_config leaves these out.
  std::optional<int> layers;
  std::optional<int> hidden_size;
  std::optional<int> heads;
  std::optional<int> feed_forward_size;
  std::optional<int> embedding_rows;
  std::optional<int> max_positions;
};

/// Llama, which its descendants then adjust.
model_spec llama_like(const config& model, const llama_defaults& defaults = {});

/// The same, for a family that adds its own. Every layer takes the first.
model_spec llama_without_ropes(const config& model, const llama_defaults& defaults);

void add_head_norms(model_spec& spec);
/// A norm of each update, before it joins the residual.
void add_update_norms(model_spec& spec);
void add_granite_multipliers(model_spec& spec, const config& model);

/// The window of each layer. `slides(layer)` decides where the config has no `layer_types`.
std::vector<int> read_windows(const config& model, int layers,
                              const std::function<bool(int)>& slides,
                              std::optional<int> usual_size = {});

int read_layers(const config& model, std::string_view key, std::optional<int> fallback = {});
activation read_activation(const config& model, std::string_view key, const char* fallback);
float inverse_root(int size);

}  // namespace troupe
