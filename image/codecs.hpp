#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "image/picture.hpp"

namespace troupe {

struct image_header {
  picture_size size;
  std::string_view exif;  ///< In the file; empty if it has none.
};

/// `decode` gets the size that `read_header` has given. Both throw `error`.
struct image_codec {
  bool (*recognizes)(std::string_view file);
  image_header (*read_header)(std::string_view file);
  picture (*decode)(std::string_view file, picture_size size);
};

extern const image_codec png_codec;
extern const image_codec jpeg_codec;
extern const image_codec webp_codec;

error damaged_image(std::string_view format, std::string_view cause);
error animated_image();

/// From four bytes a pixel, of which the last is its opacity.
picture lay_on_white(std::span<const std::uint8_t> rgba, picture_size size);

/// The number in `count` bytes from `at` on. Bytes past the end count as 0.
std::uint32_t number_at(std::string_view bytes, std::size_t at, int count, bool is_big_endian);

inline const unsigned char* unsigned_bytes(std::string_view file) {
  return reinterpret_cast<const unsigned char*>(file.data());
}

}  // namespace troupe
