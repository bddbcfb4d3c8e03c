#include "image/image_file.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "image/codecs.hpp"
#include "image/orientation.hpp"

namespace troupe {
namespace {

const image_codec& codec_of(std::string_view file) {
  for (const image_codec* codec : {&png_codec, &jpeg_codec, &webp_codec}) {
    if (codec->recognizes(file)) {
      return *codec;
    }
  }
  throw error("is not a PNG, JPEG or WebP file");
}

image_header checked_header(std::string_view file) {
  const image_header header = codec_of(file).read_header(file);
  const auto [width, height] = header.size;
  if (width < 1 || height < 1) {
    throw error("has no pixels");
  }
  if (header.size.pixels() > max_image_pixels || std::max(width, height) > max_image_side) {
    throw error(fmt::format("has {} by {} pixels, but at most {} in all and {} on a side are read",
                            width, height, max_image_pixels, max_image_side));
  }
  return header;
}

}  // namespace

picture_size measure_image(std::string_view file) {
  const image_header header = checked_header(file);
  return orientation::from_exif(header.exif).upright(header.size);
}

picture decode_image(std::string_view file) {
  const image_header header = checked_header(file);
  return orientation::from_exif(header.exif).upright(codec_of(file).decode(file, header.size));
}

}  // namespace troupe
