#include <cmath>
#include <nlohmann/json.hpp>

#include "base/excerpt.hpp"
#include "base/file.hpp"
#include "base/format_bytes.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/number_type.hpp"
#include "base/parse_number.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace troupe;
using test::error_of;
using test::mentions;

TEST_CASE("16-bit numbers have their IEEE 754 values") {
  CHECK(from_f16(0x3c00) == 1);
  CHECK(from_f16(0xc000) == -2);
  CHECK(from_f16(0x7bff) == largest_f16);
  CHECK(from_f16(0x0001) == 0x1p-24F);
  CHECK(std::isinf(from_f16(0x7c00)));
  CHECK(std::isnan(from_f16(to_f16(NAN))));
  CHECK(to_f16(1e6F) == 0x7c00);
  CHECK(from_bf16(0x4049) == 3.140625F);
  CHECK(std::isnan(from_bf16(to_bf16(NAN))));
}

TEST_CASE("narrowing rounds to the nearest number, and a tie to the even one") {
  const auto mistakes = [](auto widen, auto narrow, int largest) {
    int count = 0;
    for (int bits = 0; bits < largest; ++bits) {
      const float low = widen(bits);
      const float middle = low + (widen(bits + 1) - low) / 2;
      count += narrow(low) != bits || narrow(-low) != (bits | 0x8000) ||
               narrow(std::nextafter(middle, 0.0F)) != bits ||
               narrow(std::nextafter(middle, INFINITY)) != bits + 1 ||
               narrow(middle) != bits + bits % 2;
    }
    return count;
  };
  CHECK(mistakes(from_f16, to_f16, 0x7bff) == 0);
  CHECK(mistakes(from_bf16, to_bf16, 0x7f7f) == 0);
}

TEST_CASE("JSON keys keep their order, and a repeated key takes its last value") {
  CHECK(parse_json(R"({"b": 1, "a": [2, {}], "b": 3})", "it").dump() == R"({"b":3,"a":[2,{}]})");
}

TEST_CASE("JSON is refused past its depth limit, and for trailing text") {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  CHECK(parse_json(nested(max_json_depth), "it").is_array());
  CHECK_THAT(error_of([&] { parse_json(nested(max_json_depth + 1), "the body"); }),
             mentions("the body is nested deeper"));
  CHECK_THAT(error_of([] { parse_json("{} x", "the body"); }), mentions("not valid JSON"));
}

TEST_CASE("JSON is refused past its limit of values, among which containers count", "[variant]") {
  std::string zeros = "0";
  for (int count = 1; count < max_json_values - 1; ++count) {
    zeros += ",0";
  }
  CHECK(parse_json('[' + zeros + ']', "it").size() == max_json_values - 1);
  CHECK_THAT(error_of([&] { parse_json("[[" + zeros + "]]", "the body"); }),
             mentions("the body has more than the limit of 4194304 JSON values"));
}

TEST_CASE("a JSON file may have a byte order mark and Python's non-finite numbers") {
  const test::scratch_folder folder;
  const auto file = folder.write("a.json",
                                 "\xef\xbb\xbf"
                                 R"({"a": [NaN, -Infinity], "\"NaN": "Infinity"})");
  CHECK(read_json_object(file).dump() == R"({"a":["NaN","-Infinity"],"\"NaN":"Infinity"})");
  CHECK_THAT(error_of([&] { read_json_object(folder.write("b.json", "[]")); }),
             mentions("b.json must hold a JSON object"));
}

TEST_CASE("a file that is missing, a folder or too short is named in the error") {
  const test::scratch_folder folder;
  CHECK_THAT(error_of([&] { read_text_file(folder.path() / "gone"); }), mentions("gone: No such"));
  CHECK_THAT(error_of([&] { read_text_file(folder.path()); }), mentions("not a regular file"));
  const input_file file(folder.write("short", "abc"));
  std::vector<std::byte> bytes(4);
  CHECK_THAT(error_of([&] { file.read(0, bytes); }), mentions("truncated at byte 3"));
}

TEST_CASE("outside text cannot forge a log line") {
  CHECK(printable("é\n\x1b[2J") == "é\\x0a\\x1b[2J");
}

TEST_CASE("an excerpt is one line, and is cut between characters") {
  CHECK(in_quotes("a\nb") == "'a\\x0ab'");
  CHECK(in_quotes(std::string(5000, 'a')).size() < 250);
  CHECK(excerpt("aéb", 2) == "a...");
  CHECK(excerpt("aéb", 4) == "aéb");
}

TEST_CASE("a number must be the whole text, and fit its type") {
  CHECK(parse_number<int>("-12") == -12);
  CHECK(parse_number<int>("fF", 16) == 255);
  for (const char* wrong : {"", "1x", " 1", "-1", "256"}) {
    CHECK_FALSE(parse_number<unsigned char>(wrong));
  }
}

TEST_CASE("sizes are shown in the largest unit that fits") {
  CHECK(format_bytes(1023) == "1023 bytes");
  CHECK(format_bytes(1536) == "1.5 KiB");
  CHECK(format_bytes(269'060'552) == "257 MiB");
}
