#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace troupe {

struct image_options {
  int most_images = 64;  ///< With 0, the vision tower is not loaded.
  std::vector<std::string> allowed_domains;
  std::string processor_json = "{}";
  std::size_t cache_bytes = std::size_t{1} << 30;
};

// These read the values of vLLM's flags, and throw `error`.
void parse_image_limit(const std::string& text, image_options& into);
void parse_image_cache_size(const std::string& text, image_options& into);

/// Throws `error` for an allowed domain that no host could match.
void check_image_options(const image_options& options);

}  // namespace troupe
