#include "image/orientation.hpp"

#include <algorithm>

#include "image/codecs.hpp"

namespace troupe {
namespace {

/// From 1 to 8. The data is a TIFF header, and then a directory with entries of 12 bytes.
std::uint32_t orientation_code(std::string_view exif) {
  constexpr std::uint32_t orientation_tag = 0x112;
  constexpr std::string_view label("Exif\0\0", 6);
  exif.remove_prefix(exif.starts_with(label) ? label.size() : 0);
  const auto number = [&](std::size_t at, int count) {
    return number_at(exif, at, count, exif.starts_with("MM"));
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t entry = 0; entry < number(directory, 2); ++entry) {
    if (const std::size_t at = directory + 2 + 12 * entry; number(at, 2) == orientation_tag) {
      return number(at + 8, 2);
    }
  }
  return 1;
}

}  // namespace

orientation orientation::from_exif(std::string_view exif) {
  const std::uint32_t code = orientation_code(exif);
  return {.flips_x = code == 2 || code == 3 || code == 7 || code == 8,
          .flips_y = code == 3 || code == 4 || code == 6 || code == 7,
          .swaps_axes = code >= 5 && code <= 8};
}

picture_size orientation::upright(picture_size stored) const {
  return swaps_axes ? picture_size{stored.height, stored.width} : stored;
}

picture orientation::upright(picture stored) const {
  if (!flips_x && !flips_y && !swaps_axes) {
    return stored;
  }
  const auto [width, height] = stored.size;
  picture turned(upright(stored.size));
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const int across = flips_x ? width - 1 - x : x;
      const int down = flips_y ? height - 1 - y : y;
      const std::size_t to = swaps_axes ? turned.index(down, across) : turned.index(across, down);
      std::copy_n(&stored.bytes[stored.index(x, y)], color_channels, &turned.bytes[to]);
    }
  }
  return turned;
}

}  // namespace troupe
