#pragma once

#include <vector>

#include "base/image_reader.hpp"

namespace troupe {

struct batch;

struct placed_piece {
  int position = 0;  ///< Of its first token, which the others follow.
  token_grid grid;
};

/// An image in a sequence.
struct placed_image {
  std::vector<placed_piece> pieces;
  bool has_grid_positions = false;
  image_features features;
};

/// Gives the batch's last run the features and positions that the sequence's images call for.
void add_image_rows(const std::vector<placed_image>& images, batch& into);

}  // namespace troupe
