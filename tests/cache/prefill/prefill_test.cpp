#include "cache/prefill/prefill_options.hpp"
#include "cache/prefill/wire.hpp"
#include "tests/cache/tiers/sample_blocks.hpp"
#include "tests/support/catch.hpp"

using namespace troupe;
using namespace troupe::test;

namespace {

std::string frame_of(int number) {
  const block_record record = record_of(number);
  return "B" + std::string(reinterpret_cast<const char*>(record.bytes().data()), record_bytes);
}

struct reading {
  numbers blocks;
  std::string failure;
};

/// Reads the reply to a request for the blocks 1 and 2.
reading read_reply(std::string_view body, std::size_t piece_bytes) {
  reading result;
  frame_reader reader({name_of(1), name_of(2)}, payload_bytes, [&](const block_record& record) {
    result.blocks.push_back(static_cast<int>(record.payload().back()));
  });
  result.failure = error_of([&] {
    for (std::size_t at = 0; at < body.size(); at += piece_bytes) {
      reader.feed(body.substr(at, piece_bytes));
    }
    reader.finish();
  });
  return result;
}

}  // namespace

TEST_CASE("a reply gives its sound blocks, and then its fault, however it is cut into pieces") {
  const std::size_t piece_bytes = GENERATE(1, 7, record_bytes, record_bytes + 1, 100'000);
  const std::string one = frame_of(1);
  const std::string two = frame_of(2);
  std::string damaged = two;
  damaged[500] ^= 1;
  const std::vector<std::pair<std::string, reading>> cases = {
      {".." + one + "." + two + ".E", {{1, 2}, ""}},
      {one + "E", {{1}, ""}},
      {one + "Eno memory", {{1}, "it gave up: no memory"}},
      {"E" + std::string(50'000, 'x'), {{}, "it gave up: " + std::string(4096, 'x')}},
      {"", {{}, "cut short"}},
      {one + two, {{1, 2}, "cut short"}},
      {one + two.substr(0, record_bytes), {{1}, "cut short"}},
      {one + damaged + "E", {{1}, "damaged"}},
      {two + one + "E", {{}, "not the one"}},
      {one + two + frame_of(3) + "E", {{1, 2}, "more blocks"}},
      {"<html>", {{}, "not a stream of blocks"}},
  };
  for (const auto& [body, expected] : cases) {
    const reading found = read_reply(body, piece_bytes);
    CHECK(found.blocks == expected.blocks);
    CHECK(found.failure.empty() == expected.failure.empty());
    CHECK_THAT(found.failure, mentions(expected.failure));
    CHECK(found.failure.size() < 4200);
  }
}

TEST_CASE("fingerprints that differ are told by the parts that do") {
  const auto complaint = [](std::string_view callers) {
    return error_of([&] { check_fingerprints(callers, "files 1; kv f16; cpu"); });
  };
  CHECK(complaint("files 1; kv f16; cpu").empty());
  CHECK_THAT(complaint("files 1; kv f32; cpu"),
             mentions(": it has 'kv f16' and the caller 'kv f32'; start"));
  CHECK_THAT(complaint("files 1"), mentions("it has 'cpu' and the caller ''"));
  CHECK_THAT(complaint("files 1; kv f16; cpu; more"), mentions("the caller 'cpu; more'"));
}
