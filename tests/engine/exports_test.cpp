#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "engine/exports/format.hpp"
#include "engine/exports/reader.hpp"
#include "engine/exports/writer.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace troupe::test {
namespace {

// The values of tests/reference/make_context_export.py.

constexpr int sample_kv_tokens = 5;
constexpr std::array unscaled_types{number_type::f32, number_type::f16, number_type::bf16};

served_model sample_model(int block_tokens = 2, number_type type = number_type::f16) {
  return {
      .names = {"org/sample"},
      .max_model_len = 6,
      .embedding_rows = 300,
      .kv = {.layers = 2, .heads = 3, .head_size = 16, .block_tokens = block_tokens, .type = type},
      .rotates_positions = true,
      .files_fingerprint = [] { return "0123456789abcdef0123456789abcdef"; }};
}

context_content sample_content() {
  return {{3, 1, 4, 1, 5, 299},
          {{2, R"([{"role":"system","content":"é"}])"},
           {6, R"([{"role":"user","content":"a"},{"role":"assistant","content":"b"}])",
            R"({"x":1})", true}},
          {.keep = 0, .size = 6, .dropped = 80LL << 30}};
}

std::string sample() {
  return test::read_bytes("tests/fixtures/context_v1.bin");
}

/// A block in the layout of `block_access`, with `rest` for the tokens that have no KV.
std::vector<std::byte> sample_block(const kv_shape& shape, int index, float rest) {
  std::vector<std::byte> block(shape.block_bytes());
  std::size_t at = 0;
  for (int layer = 0; layer < shape.layers; ++layer) {
    for (int row = 0; row < shape.heads * 2; ++row) {
      for (int i = 0; i < shape.block_tokens * shape.head_size; ++i) {
        const int token = index * shape.block_tokens + i / shape.head_size;
        const int place = token * 200 + layer * 100 + row * 16 + i % shape.head_size;
        store_number(shape.type, block.data(), at++,
                     token < sample_kv_tokens ? static_cast<float>(place - 500) / 4 : rest);
      }
    }
  }
  return block;
}

/// With a sixth token of KV, all its numbers are `rest`.
std::string written(const served_model& model, const context_content& content = sample_content(),
                    int kv_tokens = sample_kv_tokens, float rest = 77) {
  export_writer writer(model, content, kv_tokens, [&](int index, std::span<std::byte> into) {
    std::ranges::copy(sample_block(model.kv, index, rest), into.begin());
  });
  std::string bytes;
  while (!writer.done()) {
    bytes += writer.next_piece(500);
  }
  CHECK(bytes.size() == writer.size_bytes());
  return bytes;
}

std::string refusal(std::string_view bytes, const served_model& model = sample_model()) {
  return error_of([&] { check_export(bytes, model); });
}

/// The sample with another value in one word of its header, under a checksum that matches.
std::string with_header_word(std::size_t words_from_end, export_format::word value) {
  std::string bytes = sample();
  const std::size_t end = export_format::opening_bytes + static_cast<unsigned char>(bytes[12]);
  std::memcpy(&bytes[end - words_from_end * sizeof value], &value, sizeof value);
  const auto checksum = export_format::next_checksum(0, std::string_view(bytes).substr(0, end));
  std::memcpy(&bytes[end], &checksum, sizeof checksum);
  return bytes;
}

TEST_CASE("an export is the sample's bytes under any block size, without a block's rest") {
  for (const int block_tokens : {1, 2, 5, 16}) {
    CHECK(written(sample_model(block_tokens)) == sample());
  }
}

TEST_CASE("the sample opens under any block size, type and name, and a block's rest is zero") {
  const std::string bytes = sample();
  for (const number_type type : unscaled_types) {
    for (const int block_tokens : {1, 2, 16}) {
      served_model model = sample_model(block_tokens, type);
      model.names = {"renamed"};
      const checked_export found = check_export(bytes, model);
      CHECK(written(sample_model(), found.content, found.kv_tokens) == bytes);
      for (int index = 0; index * block_tokens < sample_kv_tokens; ++index) {
        std::vector<std::byte> block(model.kv.block_bytes(), std::byte{0xff});
        found.fill_block(model.kv, index, block);
        CHECK((block == sample_block(model.kv, index, 0)));
      }
    }
  }
}

TEST_CASE("an export with any byte changed, cut anywhere or with more behind it is refused") {
  const std::string bytes = sample();
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    INFO(at);
    std::string changed = bytes;
    changed[at] = static_cast<char>(changed[at] ^ (1 << at % 8));
    REQUIRE_THAT(refusal(changed), mentions(at < 8    ? "not a"
                                            : at < 12 ? "version"
                                                      : "the export is"));
    REQUIRE_THAT(refusal(bytes.substr(0, at)), mentions(at < 8 ? "not a" : "truncated"));
  }
  CHECK_THAT(refusal(bytes + "ab"), mentions("2 trailing bytes"));

  constexpr std::ptrdiff_t section_bytes = 2 * 3 * 2 * 16 * 2 + 8;
  std::string swapped = bytes;
  std::rotate(swapped.end() - 2 * section_bytes, swapped.end() - section_bytes, swapped.end());
  CHECK_THAT(refusal(swapped), mentions("damaged"));
}

TEST_CASE("an export that does not fit the model is refused with the reason") {
  const auto refusal_by = [](auto change) {
    served_model model = sample_model();
    change(model);
    return refusal(sample(), model);
  };
  CHECK_THAT(refusal_by([](auto& model) { model.files_fingerprint = [] { return "beef"; }; }),
             mentions("another model: the files"));
  CHECK_THAT(refusal_by([](auto& model) { std::swap(model.kv.layers, model.kv.heads); }),
             mentions("2 layers of 3 KV heads"));
  CHECK_THAT(refusal_by([](auto& model) { model.max_model_len = 5; }), mentions("has 6 tokens"));
  CHECK_THAT(refusal_by([](auto& model) { model.embedding_rows = 299; }), mentions("token id 299"));
}

TEST_CASE("checksums that match do not pass counts and turns that make no sense") {
  constexpr auto huge = std::numeric_limits<export_format::word>::max();
  CHECK_THAT(refusal(with_header_word(5, huge)), mentions("bytes of turns"));
  CHECK_THAT(refusal(with_header_word(6, huge)), mentions("KV for 4294967295 of its 6"));
  CHECK_THAT(refusal(with_header_word(7, huge)), mentions("has 4294967295 tokens"));
  CHECK_THAT(refusal(with_header_word(8, 5)), mentions("number type"));
  CHECK_THAT(refusal(with_header_word(11, huge)), mentions("another model"));
  CHECK_THAT(refusal(with_header_word(20, huge)), mentions("header ends too soon"));
  CHECK_THAT(refusal(with_header_word(1, 1 << 20)), mentions("a window can drop"));
  for (const auto& [word, value] : {std::pair{1, huge}, {3, 5}, {3, 0}, {3, huge}, {4, 6}}) {
    CHECK_THAT(refusal(with_header_word(word, value)), mentions("a window that keeps"));
  }
  CHECK_THAT(refusal(with_header_word(3, 7)), mentions("the window's size is 7"));

  const auto refusal_of = [](const context_content& content) {
    return refusal(written(sample_model(), content, 0));
  };
  CHECK_THAT(refusal_of({{-1}}), mentions("token id 4294967295"));
  CHECK_THAT(refusal_of({{1, 2}, {{1, "[]"}}}), mentions("turns end at token 1, of 2"));
  CHECK_THAT(refusal_of({{1}, {{-1, "[]"}, {1, "[]"}}}), mentions("a turn ends at"));
  CHECK(refusal_of({{1}, {{2, "[]"}, {1, "[]"}}}).empty());
  CHECK(refusal_of({}).empty());
}

TEST_CASE("KV must be finite, and stay so in the server's type") {
  using enum number_type;
  const auto refusal_of = [](float value, number_type from, number_type to) {
    return refusal(written(sample_model(2, from), sample_content(), 6, value), sample_model(2, to));
  };
  for (const number_type type : unscaled_types) {
    CHECK_THAT(refusal_of(NAN, type, type), mentions("not finite, at position 5"));
    CHECK_THAT(refusal_of(-INFINITY, type, f32), mentions("not finite"));
  }
  CHECK(refusal_of(-65519, f32, f16).empty());
  CHECK_THAT(refusal_of(-65520, f32, f16), mentions("does not fit this server's float16"));
  CHECK_THAT(refusal_of(65536, bf16, f16), mentions("does not fit"));
  CHECK_THAT(refusal_of(std::numeric_limits<float>::max(), f32, bf16), mentions("does not fit"));
}

/// A block of `sample_model` in a scaled type, laid out by hand. A row's codes are 0x7e, which is
/// 448 or 126, and then `code`. Its scale is its number among all rows, times `scale`.
std::vector<std::byte> scaled_block(const kv_shape& shape, int index, int code, float scale) {
  std::vector<std::byte> block;
  for (int row = 0; row < 12; ++row) {
    for (int i = 0; i < shape.block_tokens * 16; ++i) {
      block.push_back(static_cast<std::byte>(i % 16 == 0 ? 0x7e : code));
    }
    for (int place = 0; place < shape.block_tokens; ++place) {
      const int token = index * shape.block_tokens + place;
      block.resize(block.size() + 4);
      store_number(number_type::f32, &block[block.size() - 4], 0,
                   static_cast<float>(token * 12 + row) * scale);
    }
  }
  return block;
}

std::string written_scaled(const served_model& model, int code = 0xc4, float scale = 0.25F) {
  export_writer writer(
      model, {sample_content().tokens}, 6, [&](int index, std::span<std::byte> into) {
        std::ranges::copy(scaled_block(model.kv, index, code, scale), into.begin());
      });
  const std::string front = writer.next_piece(0);
  return front + writer.next_piece(writer.size_bytes());
}

std::vector<std::byte> first_block(std::string_view bytes, const served_model& model) {
  std::vector<std::byte> block(model.kv.block_bytes());
  check_export(bytes, model).fill_block(model.kv, 0, block);
  return block;
}

TEST_CASE("codes and scales travel as they are, and a row ends with its scale") {
  for (const number_type type : {number_type::fp8, number_type::int8}) {
    const std::string bytes = written_scaled(sample_model(2, type));
    const served_model other = sample_model(3, type);
    CHECK((first_block(bytes, other) == scaled_block(other.kv, 0, 0xc4, 0.25F)));
    // The last row, before its checksum. Its scale is 71 / 4.
    CHECK(bytes.substr(bytes.size() - 28, 20) ==
          '\x7e' + std::string(15, '\xc4') + std::string("\0\0\x8e\x41", 4));
    CHECK(bytes[export_format::opening_bytes + 4 + 10 + 4 + 32 + 12] ==
          (type == number_type::fp8 ? 3 : 4));
  }
}

TEST_CASE("KV is converted to and from the scaled types") {
  using enum number_type;
  const auto numbers_in = [](std::string_view bytes) {
    const std::vector<std::byte> block = first_block(bytes, sample_model(2, f32));
    std::vector<float> numbers(block.size() / 4);
    std::memcpy(numbers.data(), block.data(), block.size());
    return numbers;
  };
  // The second token's first row has the scale 3, and 0xc4 is -3 in fp8.
  const std::string from_fp8 = written_scaled(sample_model(2, fp8));
  const std::string from_int8 = written_scaled(sample_model(2, int8));
  CHECK(numbers_in(from_fp8)[16] == 448 * 3);
  CHECK(numbers_in(from_fp8)[17] == -3 * 3);
  CHECK(numbers_in(from_int8)[17] == -60 * 3);

  for (const std::string& bytes : {sample(), from_fp8, from_int8}) {
    for (const number_type type : {fp8, int8}) {
      const served_model model = sample_model(2, type);
      export_writer writer(model, {{1, 2}}, 2, [&](int, std::span<std::byte> into) {
        std::ranges::copy(first_block(bytes, model), into.begin());
      });
      const std::string front = writer.next_piece(0);
      const std::vector<float> found = numbers_in(front + writer.next_piece(writer.size_bytes()));
      const std::vector<float> expected = numbers_in(bytes);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        // Each row has its largest magnitude at one end.
        const float largest = std::max(std::abs(expected[i / 16 * 16]), std::abs(expected[i | 15]));
        const float bound = type == fp8 ? std::abs(expected[i]) / 16 : largest / 254;
        REQUIRE(std::abs(found[i] - expected[i]) <= bound + largest * 0x1p-22F);
      }
    }
  }
}

TEST_CASE("scales must be finite, codes must be numbers, and their products must fit") {
  using enum number_type;
  const auto refusal_of = [](number_type from, int code, float scale, number_type to) {
    return refusal(written_scaled(sample_model(2, from), code, scale), sample_model(2, to));
  };
  for (const number_type type : {fp8, int8}) {
    CHECK_THAT(refusal_of(type, 0, NAN, type), mentions("not finite"));
    CHECK_THAT(refusal_of(type, 0, -INFINITY, type), mentions("not finite"));
    CHECK_THAT(refusal_of(type, 0, 1e36F, type), mentions("not finite"));
    CHECK_THAT(refusal_of(type, 0, 1000, f16), mentions("does not fit this server's float16"));
    CHECK(refusal_of(type, 0, 1000, type).empty());
  }
  CHECK_THAT(refusal_of(fp8, 0x7f, 1, fp8), mentions("not finite"));
  CHECK_THAT(refusal_of(fp8, 0xff, 0, int8), mentions("not finite"));
  CHECK(refusal_of(int8, 0x7f, 1, fp8).empty());
}

TEST_CASE("the largest export that is written is read, and is within the stated size") {
  const served_model model = sample_model(2, number_type::f32);
  context_content content = sample_content();
  content.turns = {{6, std::string(export_format::max_turn_bytes(6) - 18, ' ')}};
  const std::string bytes = written(model, content, 6);
  CHECK(refusal(bytes).empty());
  CHECK(bytes.size() <= largest_export_bytes(model, 100));
  CHECK(bytes.size() + export_format::max_field_bytes > largest_export_bytes(model, 100));
  content.turns[0].messages_json += ' ';
  CHECK_THAT(error_of([&] { written(model, content); }), mentions("an export holds"));
}

}  // namespace
}  // namespace troupe::test
