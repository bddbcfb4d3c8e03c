#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/pooling_rules.hpp"

namespace troupe {

/// One of the products that a pooled row goes through.
struct head_layer {
  std::string module;
  int outputs = 0;
  bool has_bias = true;
  activation function = activation::none;
  std::string folder;  ///< Within the model's, if the module has a checkpoint of its own.
};

/// What a model does in place of making logits.
struct pooling_spec {
  pooling_rules rules;
  std::vector<head_layer> head;
  std::optional<int> trained_length;  ///< The context, unless --max-model-len gives another.
  std::string origin;                 ///< Of the kind of pooling, for the log.
};

}  // namespace troupe
