#pragma once

#include <vector>

#include "model/vision/vision_spec.hpp"

namespace troupe {

struct patch_place {
  int row = 0;
  int column = 0;
};

/// The rows of a tower: a piece's patches, window by window and then token by token. So a window
/// is a run, and a token's patches side by side are one row for the connector.
struct patch_order {
  patch_order(const vision_spec& spec, picture_size piece);

  std::vector<patch_place> patches;
  std::vector<int> window_lengths;  ///< In patches.
  std::vector<int> tokens;          ///< Each one's number among the piece's, row by row.
};

/// A row of `columns` numbers for each patch: by color, frame, row and column, and then zeros.
std::vector<float> patch_numbers(const vision_spec& spec, const picture& piece,
                                 const patch_order& order, int columns);

}  // namespace troupe
