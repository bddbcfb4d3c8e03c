#include "image/codecs.hpp"

#include <fmt/core.h>

#include "base/excerpt.hpp"

namespace troupe {

error damaged_image(std::string_view format, std::string_view cause) {
  return error(fmt::format("is a {} file that cannot be read: {}", format, excerpt(cause)));
}

error animated_image() {
  return error("is an animation; send one of its frames");
}

picture lay_on_white(std::span<const std::uint8_t> rgba, picture_size size) {
  picture opaque(size);
  auto* into = opaque.bytes.data();
  for (std::size_t pixel = 0; pixel < rgba.size(); pixel += 4) {
    const int opacity = rgba[pixel + 3];
    for (int channel = 0; channel < color_channels; ++channel) {
      const int blend = rgba[pixel + channel] * opacity + 255 * (255 - opacity);
      *into++ = static_cast<std::uint8_t>((blend + 127) / 255);
    }
  }
  return opaque;
}

std::uint32_t number_at(std::string_view bytes, std::size_t at, int count, bool is_big_endian) {
  std::uint32_t number = 0;
  for (int index = 0; index < count; ++index) {
    const std::size_t place = at + (is_big_endian ? index : count - 1 - index);
    number = number << 8 | (place < bytes.size() ? static_cast<std::uint8_t>(bytes[place]) : 0U);
  }
  return number;
}

}  // namespace troupe
