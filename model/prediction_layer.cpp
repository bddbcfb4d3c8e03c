// DeepSeek-V3's layer of multi-token prediction, as a draft head.

#include <fmt/core.h>

#include "model/draft_heads.hpp"
#include "model/families.hpp"
#include "model/head_common.hpp"

namespace troupe {
namespace {

std::string find_prediction_layer(const tensor_store& tensors, int layers) {
  const std::string usual = fmt::format("model.layers.{}.", layers);
  for (const std::string& scope : {usual, std::string("model.layers.0.")}) {
    if (tensors.contains(scope + "eh_proj.weight")) {
      return scope;
    }
  }
  throw error(
      fmt::format("the weights lack tensor '{}eh_proj.weight', so they have no layer for "
                  "multi-token prediction",
                  usual));
}

}  // namespace

bool has_prediction_layer(const config& model) {
  return model.integer("num_nextn_predict_layers", 0) > 0 || names_architecture(model, "NextN");
}

model_spec read_prediction_layer(const config& model, const tensor_store& tensors,
                                 const model_spec& target) {
  model_spec spec = read_model_spec(model);
  const std::string layer = find_prediction_layer(tensors, spec.layers);
  require_same(model, "hidden_size", spec.hidden_size, target.hidden_size);
  require_same(model, "vocab_size", spec.embedding_rows, target.embedding_rows);
  if (layer != "model.layers.0.") {
    require_same(model, "num_hidden_layers", spec.layers, target.layers);
  }
  if (spec.ropes.empty()) {
    throw model.fault("model_type", "is of a family that has no multi-token prediction");
  }
  // A copy of the layer alone has the whole model's rule for which layers are dense.
  if (spec.has_experts()) {
    spec.experts.by_layer = {!tensors.contains(layer + "mlp.down_proj.weight")};
  }
  spec.names.final_norm = layer + "shared_head.norm";
  return as_head(std::move(spec), target,
                 {.joins = draft_head_spec::join_place::before_layer,
                  .taps = {{target.layers}, true},
                  .layer = layer,
                  .embedding_norm = layer + "enorm",
                  .state_norm = layer + "hnorm",
                  .mixer = layer + "eh_proj"});
}

}  // namespace troupe
