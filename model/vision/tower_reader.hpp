#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "base/backend.hpp"
#include "base/image_reader.hpp"
#include "model/vision/vision_weights.hpp"

namespace troupe {

struct tower_reader_setup {
  image_settings settings;
  std::string image_token_text;
  std::vector<std::string> allowed_domains;
  std::size_t cache_bytes = 0;
  std::size_t held_bytes = 0;  ///< For the features of all unfinished requests.
};

/// Loads the tower. It encodes one image at a time, while others are fetched or found in its cache.
std::unique_ptr<image_reader> make_tower_reader(std::unique_ptr<backend> device,
                                                const vision_spec& spec,
                                                const vision_sources& sources,
                                                tower_reader_setup setup);

}  // namespace troupe
