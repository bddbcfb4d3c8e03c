#pragma once

#include "image/picture.hpp"

namespace troupe {

enum class resize_filter { bilinear, bicubic, lanczos };

/// Gives the bytes that Pillow does, which has prepared the images that models were trained on.
picture resize(picture source, picture_size size, resize_filter filter);

}  // namespace troupe
