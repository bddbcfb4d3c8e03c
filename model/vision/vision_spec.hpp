#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/image_reader.hpp"
#include "model/config.hpp"
#include "model/model_spec.hpp"
#include "model/vision/tiling.hpp"

namespace troupe {

/// A matrix after the tower's layers. The first takes all patches of a token as one row.
struct connector_step {
  std::string module;  ///< Its whole name.
  bool has_bias = false;
  int outputs = 0;
  activation function = activation::none;
};

/// All that is known of a model's vision tower. A family is a function that fills this in.
struct vision_spec {
  /// Its layers and its final norm. The token embedding, if it has one, is by a patch's place.
  model_spec tower;
  int patch_side = 0;
  int frames = 1;       ///< A patch repeats its pixels so often, where a video would have others.
  int merged_side = 1;  ///< So many patches on a side make a token.
  std::string patch_module;  ///< Its whole name.
  bool patch_has_bias = false;
  /// In tokens. In the layers that have a window, a patch sees only its square of this side.
  int window_side = 0;
  std::vector<connector_step> connector;

  tiling pieces;
  token_id image_token = 0;

  int token_patches() const { return merged_side * merged_side; }
  int patch_numbers() const { return color_channels * frames * patch_side * patch_side; }
};

}  // namespace troupe
