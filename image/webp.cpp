#include <webp/decode.h>

#include <vector>

#include "image/codecs.hpp"

namespace troupe {
namespace {

constexpr std::size_t first_chunk = 12;

bool recognizes(std::string_view file) {
  return file.size() >= first_chunk && file.starts_with("RIFF") && file.substr(8, 4) == "WEBP";
}

image_header read_header(std::string_view file) {
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(unsigned_bytes(file), file.size(), &features) != VP8_STATUS_OK) {
    throw damaged_image("WebP", "it has no sound header");
  }
  if (features.has_animation != 0) {
    throw animated_image();
  }
  image_header header{{features.width, features.height}};
  // A chunk is its name, its length, and its contents padded to an even length.
  for (std::size_t at = first_chunk; at + 8 <= file.size();) {
    const std::size_t length = number_at(file, at + 4, 4, false);
    if (file.substr(at, 4) == "EXIF") {
      header.exif = file.substr(at + 8, length);
    }
    at += 8 + length + length % 2;
  }
  return header;
}

picture decode(std::string_view file, picture_size size) {
  std::vector<std::uint8_t> rgba(4 * size.pixels());
  if (WebPDecodeRGBAInto(unsigned_bytes(file), file.size(), rgba.data(), rgba.size(),
                         4 * size.width) == nullptr) {
    throw damaged_image("WebP", "it is cut off or damaged");
  }
  return lay_on_white(rgba, size);
}

}  // namespace

const image_codec webp_codec{recognizes, read_header, decode};

}  // namespace troupe
