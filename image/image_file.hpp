#pragma once

#include <cstdint>
#include <string_view>

#include "image/picture.hpp"

namespace troupe {

constexpr std::int64_t max_image_pixels = 50'000'000;
constexpr int max_image_side = 32'768;

// These take a PNG, JPEG or WebP file, and turn it as its Exif data says. They throw `error` with a
// message that goes on from "the image".

/// Reads only the header, and checks it against the limits.
picture_size measure_image(std::string_view file);

/// What is transparent lies on white. Color profiles are not applied.
picture decode_image(std::string_view file);

}  // namespace troupe
