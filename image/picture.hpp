#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace troupe {

constexpr int color_channels = 3;

struct picture_size {
  int width = 0;
  int height = 0;

  std::int64_t pixels() const { return std::int64_t{width} * height; }
  bool operator==(const picture_size&) const = default;
};

/// Rows from the top, each pixel as a byte of red, green and blue.
struct picture {
  explicit picture(picture_size extent) : size(extent), bytes(extent.pixels() * color_channels) {}

  std::size_t index(int x, int y) const {
    return (static_cast<std::size_t>(y) * size.width + x) * color_channels;
  }

  picture_size size;
  std::vector<std::uint8_t> bytes;
};

}  // namespace troupe
