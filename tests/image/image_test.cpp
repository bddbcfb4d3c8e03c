#include <nlohmann/json.hpp>
#include <random>

#include "base/json.hpp"
#include "image/image_file.hpp"
#include "image/resize.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace troupe {
namespace {

using test::error_of;
using test::mentions;

std::string fixture(const std::string& name) {
  return test::read_bytes("tests/fixtures/images/" + name);
}

json cases_of(const char* kind) {
  return parse_json(fixture("cases.json"), "cases.json")[kind];
}

void check_equal(const picture& ours, const json& theirs) {
  INFO(theirs.dump());
  std::uint32_t checksum = 0;
  for (const std::uint8_t byte : ours.bytes) {
    checksum = checksum * 31 + byte;
  }
  CHECK(ours.size == picture_size{theirs["width"], theirs["height"]});
  CHECK(checksum == theirs["checksum"]);
}

TEST_CASE("files of all three formats give Pillow's pixels, upright and on white") {
  const json cases = cases_of("decoded");
  REQUIRE(cases.size() > 20);
  for (const json& each : cases) {
    const std::string file = fixture(each["file"]);
    const picture decoded = decode_image(file);
    check_equal(decoded, each);
    CHECK(measure_image(file) == decoded.size);
  }
}

TEST_CASE("each filter gives Pillow's pixels, in growing and in shrinking") {
  const json cases = cases_of("resized");
  REQUIRE(!cases.empty());
  const picture plain = decode_image(fixture("plain.png"));
  for (const json& each : cases) {
    check_equal(resize(plain, {each["width"], each["height"]}, each["filter"]), each);
  }
}

TEST_CASE("a file that lacks some of its pixels is refused") {
  const std::string file =
      fixture(GENERATE("plain.png", "plain.jpg", "progressive.jpg", "lossy.webp"));
  CHECK_THAT(error_of([&] { decode_image(file.substr(0, file.size() * 9 / 10)); }),
             mentions("cut off"));
  for (std::size_t size = 0; size < file.size() * 9 / 10; size += 1 + size / 8) {
    CHECK_THROWS_AS(decode_image(file.substr(0, size)), error);
  }
}

TEST_CASE("an image that is too large is refused by its header") {
  std::string file = fixture("plain.png").substr(0, 24);
  file.replace(16, 8, std::string("\0\0\x27\x10\0\0\x13\x89", 8));
  CHECK_THAT(error_of([&] { measure_image(file); }), mentions("10000 by 5001 pixels"));
  file[23] = '\x88';
  CHECK(measure_image(file) == picture_size{10'000, 5'000});
}

TEST_CASE("other formats and animations are refused by name") {
  CHECK_THAT(error_of([] { measure_image("GIF89a"); }), mentions("not a PNG, JPEG or WebP"));
  CHECK_THAT(error_of([] { measure_image(fixture("animation.webp")); }), mentions("animation"));
  constexpr std::size_t after_header = 33;
  std::string png = fixture("plain.png");
  png.insert(after_header, std::string("\0\0\0\0acTL....", 12));
  CHECK_THAT(error_of([&] { measure_image(png); }), mentions("animation"));
}

TEST_CASE("a damaged file is refused, or has the size that was measured") {
  const std::string sound = fixture(GENERATE("turned.png", "turned-6.jpg", "turned.webp"));
  std::mt19937 chance(1);
  int refused = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::string file = sound;
    file[chance() % file.size()] = static_cast<char>(chance() % 4);
    try {
      const picture decoded = decode_image(file);
      CHECK(decoded.size == measure_image(file));
    } catch (const error&) {
      ++refused;
    }
  }
  CHECK(refused > 0);
}

}  // namespace
}  // namespace troupe
