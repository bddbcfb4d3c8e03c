#include "model/vision/held_features.hpp"

#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

image_features features_of(std::size_t size_bytes) {
  return std::make_shared<std::vector<float>>(size_bytes / sizeof(float));
}

TEST_CASE("features count once, until the last request that holds them has ended") {
  held_features held(1000);
  const image_features cached = features_of(600);
  image_features first = held.hold(cached);
  image_features second = held.hold(cached);
  CHECK(first.get() == cached.get());
  CHECK_NOTHROW(held.check_room(400));
  CHECK_THROWS_AS(held.check_room(404), error);

  first.reset();
  CHECK_THAT(error_of([&] { held.hold(features_of(404)); }), mentions("try again"));
  second.reset();
  CHECK_NOTHROW(held.hold(features_of(1000)));
}

TEST_CASE("held features outlive the cache and the ledger") {
  const image_features kept = held_features(1000).hold(features_of(400));
  CHECK(kept->size() == 100);
}

}  // namespace
}  // namespace troupe::test
