#pragma once

#include <string_view>

#include "image/picture.hpp"

namespace troupe {

/// How a camera was held: what makes its picture upright, in the order of the fields.
struct orientation {
  bool flips_x = false;
  bool flips_y = false;
  bool swaps_axes = false;

  /// Data that is not sound says that the picture is upright.
  static orientation from_exif(std::string_view exif);

  picture_size upright(picture_size stored) const;
  picture upright(picture stored) const;
};

}  // namespace troupe
