#include "model/vision/feature_cache.hpp"

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

image_features features_of(std::size_t size_bytes) {
  return std::make_shared<std::vector<float>>(size_bytes / sizeof(float));
}

TEST_CASE("a full cache drops the features that were used longest ago") {
  feature_cache cache(1000);
  const image_features first = features_of(400);
  cache.add("first", first);
  cache.add("second", features_of(400));
  CHECK(cache.find("first") == first);
  cache.add("third", features_of(400));
  CHECK(cache.find("second") == nullptr);
  CHECK(cache.find("first") == first);
  CHECK(cache.find("third") != nullptr);
}

TEST_CASE("features that are larger than the cache displace nothing") {
  feature_cache cache(1000);
  cache.add("small", features_of(400));
  cache.add("large", features_of(1004));
  CHECK(cache.find("large") == nullptr);
  CHECK(cache.find("small") != nullptr);
}

}  // namespace
}  // namespace troupe
