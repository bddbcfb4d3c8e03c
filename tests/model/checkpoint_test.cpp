#include "model/checkpoint.hpp"

#include <fmt/core.h>

#include <cstring>
#include <random>

#include "model/safetensors.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace troupe::test {
namespace {

std::string size_prefix(std::uint64_t size_bytes) {
  std::string prefix(sizeof size_bytes, '\0');
  std::memcpy(prefix.data(), &size_bytes, sizeof size_bytes);
  return prefix;
}

std::string file_of(const std::string& header, const std::string& data) {
  return size_prefix(header.size()) + header + data;
}

std::string entry(const char* name, const char* dtype, const char* shape, const char* offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype,
                     shape, offsets);
}

std::string one_tensor(const char* dtype, const char* shape, const char* offsets) {
  return "{" + entry("w", dtype, shape, offsets) + "}";
}

/// Of the tensors "a" and "b", two bytes each.
std::string pair_file(const std::string& data) {
  return file_of("{" + entry("a", "F16", "1", "0,2") + "," + entry("b", "F16", "1", "2,4") + "}",
                 data);
}

std::string bytes_of(const stored_tensor& tensor) {
  std::size_t size_bytes = size_of(tensor.type);
  for (const std::int64_t extent : tensor.shape) {
    size_bytes *= static_cast<std::size_t>(extent);
  }
  std::string bytes(size_bytes, '\0');
  tensor.source->read(tensor.offset_bytes, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string refusal_of(const std::string& content, const char* name = single_weights_name) {
  const scratch_folder folder;
  folder.write(name, content);
  return error_of([&] { const checkpoint weights(folder.path()); });
}

}  // namespace

TEST_CASE("a checkpoint gives each tensor's type, shape and bytes") {
  const scratch_folder folder;
  const std::string header =
      fmt::format(R"({{"__metadata__":{{"format":"pt"}},{},{},{},{},{},{}}}  )",
                  entry("matrix", "BF16", "2,1", "4,8"), entry("scalar", "F32", "", "0,4"),
                  entry("empty", "F16", "0,3", "8,8"), entry("half", "F16", "1", "8,10"),
                  entry("mask", "BOOL", "3", "10,13"), entry("novel", "F4", "2", "13,14"));
  folder.write(single_weights_name, file_of(header, "ssssmmmmhh111n"));
  const checkpoint weights(folder.path());

  CHECK(weights.tensor("matrix").type == number_type::bf16);
  CHECK(weights.tensor("matrix").shape == std::vector<std::int64_t>{2, 1});
  CHECK(bytes_of(weights.tensor("matrix")) == "mmmm");
  CHECK(weights.tensor("scalar").type == number_type::f32);
  CHECK(bytes_of(weights.tensor("scalar")) == "ssss");
  CHECK(weights.tensor("half").type == number_type::f16);
  CHECK(bytes_of(weights.tensor("empty")).empty());
  CHECK(weights.contains("mask"));
  CHECK_FALSE(weights.contains("__metadata__"));
  CHECK_THAT(error_of([&] { weights.tensor("mask"); }), mentions("has type 'BOOL'"));
  CHECK_THAT(error_of([&] { weights.tensor("novel"); }), mentions("has type 'F4'"));
  CHECK_THAT(error_of([&] { weights.tensor("other"); }), mentions("lack tensor 'other'"));

  const stored_tensor survivor = checkpoint(folder.path()).tensor("half");
  CHECK(bytes_of(survivor) == "hh");
}

TEST_CASE("the index decides which files are read, and which copy of a tensor counts") {
  const scratch_folder folder;
  folder.write(shard_index_name, R"({"weight_map":{"a":"2.safetensors","b":"1.safetensors"}})");
  folder.write("1.safetensors", pair_file("a1b1"));
  folder.write("stray.safetensors", "damaged");
  CHECK_THAT(error_of([&] { const checkpoint weights(folder.path()); }),
             mentions("lacks '2.safetensors'"));

  folder.write("2.safetensors", pair_file("a2b2"));
  CHECK(bytes_of(checkpoint(folder.path()).tensor("a")) == "a2");
  CHECK(bytes_of(checkpoint(folder.path()).tensor("b")) == "b1");

  folder.write(single_weights_name, pair_file("a0b0"));
  CHECK(bytes_of(checkpoint(folder.path()).tensor("a")) == "a0");
}

TEST_CASE("an index names a bounded number of files, all inside its folder") {
  for (const char* file :
       {R"("../w")", R"("/w")", R"("a/../../w")", R"("")", R"("w\u0000")", "7"}) {
    CHECK_THAT(refusal_of(fmt::format(R"({{"weight_map":{{"w":{}}}}})", file), shard_index_name),
               mentions("names no file inside its folder"));
  }
  for (const char* index : {"{}", R"({"weight_map":{}})", R"({"weight_map":["w"]})"}) {
    CHECK_THAT(refusal_of(index, shard_index_name), mentions("has no weight_map"));
  }
  std::string index = R"({"weight_map":{"w":"w")";
  for (std::size_t i = 0; i < max_shards; ++i) {
    index += fmt::format(R"(,"{0}":"{0}")", i);
  }
  CHECK_THAT(refusal_of(index + "}}", shard_index_name), mentions("over the limit of 900"));
}

TEST_CASE("a file cut at any byte is called truncated, with its size") {
  const std::string whole = pair_file("aabb");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    CHECK_THAT(refusal_of(whole.substr(0, size)),
               mentions(fmt::format("is truncated: it has {} bytes", size)));
  }
  CHECK_THAT(refusal_of(whole.substr(0, whole.size() - 1)),
             mentions(fmt::format("needs {};", whole.size())));
}

TEST_CASE("a header that contradicts itself or its file is refused") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{", "is not valid JSON"},
      {"[]", "not a JSON object"},
      {R"({"w":3})", "has no dtype"},
      {R"({"w":{"dtype":"F32"}})", "needs a shape"},
      {one_tensor("F32", "-1", "0,4"), "needs a shape"},
      {one_tensor("F32", "1.0", "0,4"), "needs a shape"},
      {one_tensor("F32", "9223372036854775808", "0,4"), "needs a shape"},
      {one_tensor("F32", "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1", "0,4"), "at most 16"},
      {one_tensor("F32", "4294967296,4294967296", "0,0"), "overflows"},
      {one_tensor("F32", "0,4294967296,4294967296", "0,0"), "overflows"},
      {one_tensor("F32", "2", "0,4"), "has 4 bytes where its shape needs 8"},
      {one_tensor("I64", "1", "0,4"), "has 4 bytes where its shape needs 8"},
      {one_tensor("F32", "1", "4,0"), "rising order"},
      {one_tensor("F32", "1", "4"), "two data_offsets"},
      {one_tensor("F16", "1", "2,4"), "leave a gap"},
      {one_tensor("F16", "1", "0,2"), "2 bytes follow"},
      {one_tensor("F4", "1", "0,9223372036854775807"), "truncated"},
      {"{" + entry("a", "F32", "1", "0,4") + "," + entry("b", "F16", "1", "2,4") + "}", "overlap"},
  };
  for (const auto& [header, cause] : cases) {
    INFO(header);
    CHECK_THAT(refusal_of(file_of(header, "data")), mentions(cause));
  }
  CHECK_THAT(refusal_of(size_prefix(~std::uint64_t{0}) + "{}"), mentions("over the limit"));
}

TEST_CASE("a file with a changed byte is refused, or all its tensors lie inside it") {
  const scratch_folder folder;
  std::mt19937 random(1);
  constexpr std::string_view likely = "0123456789-.,:[]{}\" ";
  int accepted = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string content = pair_file("aabb");
    content[random() % content.size()] = likely[random() % likely.size()];
    const auto path = folder.write(single_weights_name, content);
    error_of([&] {
      const safetensors_file file(path);
      ++accepted;
      for (const auto& [name, unused] : file.entries()) {
        const stored_tensor tensor = file.tensor(name);
        CHECK(error_of([&] { bytes_of(tensor); }).empty());
      }
    });
  }
  CHECK(accepted > 0);
}

TEST_CASE("what stands in place of the weights is named") {
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
  CHECK_THAT(refusal_of(pointer), mentions("Git LFS pointer"));
  CHECK_THAT(refusal_of(pointer, shard_index_name), mentions("Git LFS pointer"));
  CHECK_THAT(refusal_of("<!DOCTYPE html>"), mentions("not a valid safetensors file"));
  CHECK_THAT(refusal_of("", "pytorch_model.bin"), mentions("as 'pytorch_model.bin'"));
  CHECK_THAT(refusal_of("", "notes.txt"), mentions("has no weights"));
}

}  // namespace troupe::test
