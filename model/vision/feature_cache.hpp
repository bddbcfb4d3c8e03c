#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <mutex>
#include <string>

#include "base/image_reader.hpp"

namespace troupe {

/// The features of the images that were used last. Thread-safe.
class feature_cache {
public:
  explicit feature_cache(std::size_t most_bytes) : most_bytes_(most_bytes) {}

  /// Null if it has none.
  image_features find(const std::string& key);
  /// Under a key that it does not have.
  void add(const std::string& key, image_features features);

private:
  struct entry {
    std::string key;
    image_features features;

    std::size_t size_bytes() const { return features->size() * sizeof(float) + 2 * key.size(); }
  };

  std::mutex mutex_;
  std::size_t most_bytes_;
  std::size_t size_bytes_ = 0;
  std::list<entry> entries_;  ///< From the least recently used.
  std::map<std::string, std::list<entry>::iterator> places_;
};

}  // namespace troupe
