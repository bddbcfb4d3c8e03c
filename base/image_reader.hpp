#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.hpp"

namespace troupe {

/// The tokens that a piece of an image becomes, row by row.
struct token_grid {
  int rows = 0;
  int columns = 0;

  int tokens() const { return rows * columns; }
};

/// An image whose header has been read, which is enough to know its tokens.
struct opened_image {
  std::string file;
  std::string digest;  ///< Of the file and of all else that shapes its features.
  /// What stands for it in a prompt. The image token comes once for each token of its `pieces`.
  std::string text;
  std::vector<token_grid> pieces;
};

/// For each token of an image, the row that takes the place of its embedding.
using image_features = std::shared_ptr<const std::vector<float>>;

struct image_counts {
  std::int64_t asked = 0;
  std::int64_t found = 0;  ///< Those of them that did not have to be encoded.
};

struct image_settings {
  token_id image_token = 0;  ///< A chat template writes it once for each image.
  int most_images = 0;       ///< In a prompt.
  /// Whether an image's tokens are rotated by their row and column in it.
  bool has_grid_positions = false;
};

/// Makes features of images. Any thread may call; a call takes long, and ends early once `stop` is
/// requested. Calls throw `error` with a message that goes on from "the image".
class image_reader {
public:
  virtual ~image_reader() = default;

  virtual const image_settings& settings() const = 0;
  virtual image_counts counts() const = 0;

  virtual opened_image open(std::string_view url, const std::stop_token& stop) const = 0;
  /// Callers with different salts cannot tell by the time it takes what the others have sent.
  virtual image_features encode(const opened_image& image, std::string_view salt,
                                const std::stop_token& stop) = 0;
};

}  // namespace troupe
