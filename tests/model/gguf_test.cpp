#include <fmt/core.h>

#include <cstring>
#include <random>

#include "base/quantized_source.hpp"
#include "model/families.hpp"
#include "model/gguf/architectures.hpp"
#include "model/gguf/file_names.hpp"
#include "model/gguf/gguf_generation.hpp"
#include "model/gguf/gguf_weights.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace troupe::test {
namespace {

std::string fixture(std::string_view name) {
  return fmt::format("tests/fixtures/gguf/{}.gguf", name);
}

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string text_of(const std::string& text) {
  return bytes_of<std::uint64_t>(text.size()) + text;
}

std::string count_entry(const std::string& key, std::uint32_t value) {
  return text_of(key) + bytes_of(4) + bytes_of(value);
}

std::string tensor_entry(const std::vector<std::uint64_t>& axes, int type,
                         std::uint64_t offset = 0) {
  std::string entry = text_of("weights") + bytes_of(static_cast<int>(axes.size()));
  for (const std::uint64_t axis : axes) {
    entry += bytes_of(axis);
  }
  return entry + bytes_of(type) + bytes_of(offset);
}

/// With room for some weights.
std::string file_with(std::uint64_t tensors, std::uint64_t keys, const std::string& entries,
                      int version = 3) {
  return "GGUF" + bytes_of(version) + bytes_of(tensors) + bytes_of(keys) + entries +
         std::string(200, '\0');
}

std::string refusal_of(const std::string& content, const char* name = "model.gguf") {
  const scratch_folder folder;
  return error_of([&] { gguf_file(folder.write(name, content)); });
}

/// Reads all that a start does of a model, but for its tokenizer and its matrices.
void open_model(const std::filesystem::path& path) {
  const auto file = std::make_shared<const gguf_file>(path);
  as_stored_in_gguf(read_model_spec(read_gguf_config(*file)), file);
  read_gguf_generation(*file);
}

std::string refusal_of_changed(const char* model, const std::string& from, const std::string& to) {
  std::string content = test::read_bytes(fixture(model));
  const std::size_t at = content.find(from);
  REQUIRE(at != std::string::npos);
  const scratch_folder folder;
  const auto path = folder.write("model.gguf", content.replace(at, to.size(), to));
  return error_of([&] { open_model(path); });
}

std::vector<std::byte> rows_of(const stored_tensor& tensor, int first, int count) {
  std::vector<std::byte> bytes(count * tensor.row_bytes());
  tensor.read_rows(first, count, bytes.data());
  return bytes;
}

}  // namespace

TEST_CASE("each GGUF type gives the weights of the gguf package to the bit, and stays small") {
  const gguf_file file(fixture("types"));
  for (const std::string type : {"Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K",
                                 "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4"}) {
    INFO(type);
    const stored_tensor packed = file.tensor(type);
    const stored_tensor values = file.tensor(type + ".values");
    REQUIRE(packed.shape == values.shape);
    CHECK(rows_of(packed, 0, 2) == rows_of(values, 0, 2));
    CHECK(rows_of(packed, 1, 1) == rows_of(values, 1, 1));
    // Q2_K grows most, from 84 to 100 bytes, since steps take a byte each.
    CHECK(packed.quantized->format().row_bytes(static_cast<int>(packed.shape[1])) * 84 <=
          file.tensors().at(type).row_bytes() * 100);
  }
}

TEST_CASE("a GGUF scale that is not finite is named with its tensor") {
  const gguf_file sound(fixture("types"));
  for (const auto& [type, place] : {std::pair("Q8_0", 34), {"Q4_K", 2}, {"MXFP4", 0}}) {
    std::string content = test::read_bytes(fixture("types"));
    content.replace(sound.tensors().at(type).offset_bytes + place, 2, "\xff\xff");
    const scratch_folder folder;
    const stored_tensor tensor = gguf_file(folder.write("types.gguf", content)).tensor(type);
    const std::string refusal = error_of([&] { rows_of(tensor, 0, 1); });
    CHECK_THAT(refusal, mentions(type) && mentions("not finite"));
  }
}

TEST_CASE("any rows of paired heads come with one half of each head after the other") {
  const gguf_file file(fixture("llama-q4_k_m"));
  for (const char* name : {"blk.0.attn_q.weight", "blk.0.attn_norm.weight"}) {
    const stored_tensor paired = file.tensor(name);
    std::vector<std::byte> expected;
    for (int row = 21; row < 140; ++row) {
      const auto stored = rows_of(paired, row / 64 * 64 + row % 32 * 2 + row % 64 / 32, 1);
      expected.insert(expected.end(), stored.begin(), stored.end());
    }
    CHECK(rows_of(file.tensor(name, 64), 21, 119) == expected);
  }
  CHECK_THAT(error_of([&] { file.tensor("blk.0.attn_q.weight", 48); }), mentions("whole heads"));
}

TEST_CASE("a GGUF header is checked before any of it is used") {
  const std::string tensor = tensor_entry({32, 2}, 8);
  constexpr std::uint64_t huge = UINT64_MAX;
  constexpr std::uint64_t widest = config::max_size;
  const auto list = [](int type, std::uint64_t count) {
    return file_with(0, 1, text_of("list") + bytes_of(9) + bytes_of(type) + bytes_of(count));
  };
  CHECK(refusal_of(file_with(1, 0, tensor, 2)).empty());
  for (const auto& [content, reason] : std::vector<std::pair<std::string, std::string>>{
           {file_with(1, 0, tensor, 1), "version 1"},
           {file_with(1, 0, tensor, 3 << 24), "big-endian"},
           {"<!DOCTYPE html>", "does not begin with GGUF"},
           {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
           {file_with(huge, 0, ""), "tensors, over the limit"},
           {file_with(0, huge, ""), "keys, over the limit"},
           {file_with(0, 1, bytes_of(huge)), "limit of 256 MiB"},
           {list(0, huge), "lists pass the limit"},
           {list(0, 1000), "truncated"},
           {list(9, 1), "nested lists"},
           {file_with(0, 1, text_of("odd") + bytes_of(13)), "unknown type"},
           {file_with(0, 2, count_entry("a", 1) + count_entry("a", 2)), "'a' twice"},
           {file_with(0, 1, count_entry("general.alignment", 48)), "power of two"},
           {file_with(0, 1, count_entry("general.alignment", 0)), "general.alignment is 0"},
           {file_with(0, 1, count_entry("split.count", 2)), "is part 1 of 2"},
           {file_with(0, 1, count_entry("split.tensors.count", 2)), "hold 0 tensors"},
           {file_with(2, 0, tensor + tensor), "'weights' twice"},
           {file_with(1, 0, tensor_entry({256, 1}, 16)), "'weights' of type IQ2_XXS"},
           {file_with(1, 0, tensor_entry({256, 1}, 999)), "'weights' of type 999"},
           {file_with(1, 0, tensor_entry({48, 1}, 8)), "not whole blocks of Q8_0"},
           {file_with(1, 0, tensor_entry({}, 0)), "1 to 4 axes"},
           {file_with(1, 0, tensor_entry({1, 0}, 0)), "1 to 4 axes"},
           {file_with(1, 0, tensor_entry({huge}, 0)), "1 to 4 axes"},
           {file_with(1, 0, tensor_entry({widest, widest, widest, widest}, 0)), "truncated"},
           {file_with(1, 0, tensor_entry({1}, 0, huge - 31)), "truncated"},
           {file_with(1, 0, tensor_entry({1}, 0, 4)), "not aligned"}}) {
    CHECK_THAT(refusal_of(content), mentions(reason));
  }
  const std::string first_part = test::read_bytes(fixture("qwen2-00001-of-00002"));
  CHECK_THAT(refusal_of(first_part, "a-00001-of-00002.gguf"), mentions("'a-00002-of-00002.gguf'"));
  CHECK_THAT(refusal_of(first_part, "a-00001-of-99999.gguf"), mentions("over the limit"));
}

TEST_CASE("a GGUF file that is cut anywhere is called truncated") {
  const std::string whole = test::read_bytes(fixture("types"));
  for (std::size_t size = 0; size < whole.size(); size += size < 1500 ? 13 : 997) {
    CHECK_THAT(refusal_of(whole.substr(0, size)), mentions("is truncated"));
  }
  CHECK_THAT(refusal_of(whole.substr(0, whole.size() - 1)), mentions("tensor 'MXFP4.values'"));
}

TEST_CASE("what would change a GGUF model's mathematics is refused by name") {
  const auto renamed = [](const char* model, const std::string& from, const std::string& to) {
    REQUIRE(from.size() == to.size());
    return refusal_of_changed(model, text_of(from), text_of(to));
  };
  CHECK(renamed("llama", "llama", "llama").empty());
  CHECK_THAT(renamed("llama", "llama", "mamba"), mentions("architecture 'mamba' is not supported"));
  CHECK_THAT(renamed("gpt2", "gpt2", "clip"), mentions("mmproj"));
  CHECK_THAT(refusal_of_changed("llama", text_of("model"), text_of("other")),
             mentions("general.type"));
  CHECK_THAT(renamed("llama", "llama.vocab_size", "llama.mind_reach"),
             mentions("llama.mind_reach is not supported"));
  CHECK_THAT(renamed("mixtral", "linear", "spiral"), mentions("is 'spiral'"));
  CHECK_THAT(renamed("llama", "rope_freqs.weight", "rope_other.weight"),
             mentions("'rope_other.weight', which is not supported"));
  CHECK_THAT(renamed("llama", "blk.1.ffn_up.weight", "blk.7.ffn_up.weight"),
             mentions("lacks the tensor 'blk.1.ffn_up.weight'"));
  const auto set = [](const std::string& key, std::uint32_t value) {
    return refusal_of_changed("llama", text_of(key), count_entry(key, value));
  };
  CHECK_THAT(set("llama.attention.value_length", 32), mentions("value_length is 32"));
  CHECK_THAT(set("llama.rope.dimension_count", 8), mentions("dimension_count is 8, but only 16"));
  const std::string rotated = "phi3.rope.dimension_count";
  CHECK_THAT(refusal_of_changed("phi3", text_of(rotated), count_entry(rotated, 2)),
             mentions("numbers in the tensor 'rope_factors_short.weight'"));
  CHECK_THAT(set("llama.feed_forward_length", 64), mentions("blk.0.ffn_gate.weight has the shape"));
  CHECK_THAT(set("tokenizer.ggml.eos_token_id", 5000), mentions("eos_token_id is 5000"));

  const scratch_folder folder;
  const std::string adapter =
      file_with(0, 1, text_of("general.type") + bytes_of(8) + text_of("adapter"));
  CHECK_THAT(error_of([&] { open_model(folder.write("a.gguf", adapter)); }),
             mentions("is an adapter"));
}

TEST_CASE("a GGUF header with a damaged byte opens or gives an error") {
  const std::string whole = test::read_bytes(fixture("granitemoe"));
  const std::size_t settings_end = whole.find("tokenizer.ggml.tokens");
  const std::size_t tensors_begin = whole.find("tokenizer.chat_template");
  std::mt19937 random(0);
  const scratch_folder folder;
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::string content = whole;
    const std::size_t at =
        trial % 2 == 0 ? random() % settings_end : tensors_begin + random() % 1000;
    content[at] = static_cast<char>(random());
    refused += error_of([&] { open_model(folder.write("a.gguf", content)); }).empty() ? 0 : 1;
  }
  CHECK((refused > 100 && refused < 300));
}

TEST_CASE("a QUANT picks one GGUF model, by whole words and in any case") {
  const auto models =
      gguf_models_among({"README.md", "mmproj-F16.gguf", "imatrix.gguf", "../m-Q2_K.gguf",
                         "m-BF16.gguf", "m.f16.gguf", "m-Q4_K_M.gguf", "m-Q4_K_M-imat.gguf",
                         "m-UD-Q4_K_XL.gguf", "m-Q5_0-imat.gguf", "a-Q6_K.gguf", "b-Q6_K.gguf",
                         "Q8_0/m-Q8_0-00002-of-00002.gguf", "Q8_0/m-Q8_0-00001-of-00002.gguf"});
  const auto choose = [&](const char* quant) { return choose_gguf(models, quant, "a/b"); };
  CHECK(choose("F16") == "m.f16.gguf");
  CHECK(choose("q4_k_m") == "m-Q4_K_M.gguf");
  CHECK(choose("Q4_K_XL") == "m-UD-Q4_K_XL.gguf");
  CHECK(choose("Q5_0") == "m-Q5_0-imat.gguf");
  CHECK(choose("b-q6_k.gguf") == "b-Q6_K.gguf");
  CHECK(gguf_part_names(choose("Q8_0")).back() == "Q8_0/m-Q8_0-00002-of-00002.gguf");
  CHECK_THAT(error_of([&] { choose("Q6_K"); }),
             mentions("several") && mentions(": a-Q6_K.gguf, b-Q6_K.gguf"));
  for (const char* absent : {"Q4_K", "Q2_K", "imatrix", "/"}) {
    CHECK_THAT(error_of([&] { choose(absent); }),
               mentions("no GGUF model for") && mentions("m-BF16.gguf"));
  }
}

}  // namespace troupe::test
