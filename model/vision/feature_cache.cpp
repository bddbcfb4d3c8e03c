#include "model/vision/feature_cache.hpp"

namespace troupe {

image_features feature_cache::find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = places_.find(key);
  if (found == places_.end()) {
    return nullptr;
  }
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->features;
}

void feature_cache::add(const std::string& key, image_features features) {
  entry added{key, std::move(features)};
  if (added.size_bytes() > most_bytes_) {
    return;
  }
  const std::scoped_lock lock(mutex_);
  size_bytes_ += added.size_bytes();
  places_.emplace(key, entries_.insert(entries_.end(), std::move(added)));
  while (size_bytes_ > most_bytes_) {
    size_bytes_ -= entries_.front().size_bytes();
    places_.erase(entries_.front().key);
    entries_.pop_front();
  }
}

}  // namespace troupe
