#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "image/resize.hpp"

namespace troupe {

/// SmolVLM's way: square tiles, and after them the whole image at the size of one.
struct square_tiles {
  int side = 0;
  int longest_edge = 0;  ///< The image is first scaled to this; 0 leaves it as it is.
  bool splits = true;
};

/// Qwen2.5-VL's way: one piece, as near to the image's own size as these allow.
struct whole_image {
  std::int64_t least_pixels = 0;
  std::int64_t most_pixels = 0;
};

/// How an image becomes the pieces that a vision tower takes.
struct tiling {
  std::variant<square_tiles, whole_image> rule;
  int token_side = 0;  ///< In pixels. What a piece has beyond whole tokens is not seen.
  resize_filter filter = resize_filter::bicubic;
  /// A byte becomes byte * factor - offset.
  std::array<double, color_channels> factors{};
  std::array<double, color_channels> offsets{};

  int most_piece_tokens() const;
  /// Differs whenever the pieces could.
  std::string summary() const;
};

constexpr int max_tiles_on_a_side = 16;

/// The image takes each of `sizes` in turn, and is cut into pieces, row by row.
struct tile_plan {
  std::vector<picture_size> sizes;
  picture_size piece;

  int rows() const { return sizes.back().height / piece.height; }
  int columns() const { return sizes.back().width / piece.width; }
  bool has_overview() const { return sizes.back() != piece; }
  int pieces() const { return rows() * columns() + (has_overview() ? 1 : 0); }
};

/// Throws `error` with a message that goes on from "the image".
tile_plan plan_tiles(const tiling& settings, picture_size size);

std::vector<picture> cut_tiles(const tiling& settings, const tile_plan& plan, picture image);

/// What stands for the image in a prompt, given the text of its tokens.
std::string prompt_text(const tiling& settings, const tile_plan& plan, std::string_view token);

}  // namespace troupe
