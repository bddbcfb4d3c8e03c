// An input is a file, or the description of one if it begins with a brace.

#include <algorithm>
#include <ranges>

#include "base/arithmetic.hpp"
#include "cli/gguf_files.hpp"
#include "model/families.hpp"
#include "model/gguf/gguf_file.hpp"
#include "model/weight_sources.hpp"
#include "tests/fuzz/harness/description.hpp"
#include "tests/fuzz/harness/target.hpp"
#include "tests/fuzz/harness/tensor_check.hpp"
#include "tests/fuzz/harness/tokenizer_check.hpp"
#include "tests/support/scratch_folder.hpp"

namespace troupe::fuzz {
namespace {

enum class value_type : std::uint32_t { flag = 7, text, list, i64 = 11, f64 };

value_type type_of(const json& value) {
  if (value.is_number()) {
    return value.is_number_float() ? value_type::f64 : value_type::i64;
  }
  return value.is_boolean() ? value_type::flag
                            : (value.is_array() ? value_type::list : value_type::text);
}

void append_value(std::string& file, const json& value, value_type type) {
  if (type == value_type::flag) {
    append_number(file, value.get<bool>());
  } else if (type == value_type::i64) {
    append_number(file, integer_in(value));
  } else if (type == value_type::f64) {
    append_number(file, value.get<double>());
  } else if (type == value_type::text) {
    append_number<std::uint64_t>(file, value.get_ref<const std::string&>().size());
    file += value.get_ref<const std::string&>();
  } else {
    const value_type inner = type_of(value.empty() ? json() : value.front());
    append_number(file, inner);
    append_number<std::uint64_t>(file, value.size());
    for (const json& element : value) {
      append_value(file, element, inner);
    }
  }
}

/// Each tensor is described as [type, the sizes in the file's order…]. All have the same data.
std::string write_file(const json& description) {
  constexpr std::int64_t max_data_bytes = 1 << 18;
  std::string file = "GGUF";
  append_number<std::uint32_t>(file, 3);
  append_number<std::uint64_t>(file, description.at("tensors").size());
  append_number<std::uint64_t>(file, description.at("keys").size());
  for (const auto& entry : description["keys"].items()) {
    append_value(file, entry.key(), value_type::text);
    append_number(file, type_of(entry.value()));
    append_value(file, entry.value(), type_of(entry.value()));
  }
  for (const auto& entry : description["tensors"].items()) {
    const json& numbers = entry.value();
    append_value(file, entry.key(), value_type::text);
    append_number<std::uint32_t>(file, numbers.size() - 1);
    for (std::size_t axis = 1; axis < numbers.size(); ++axis) {
      append_number(file, integer_in(numbers.at(axis)));
    }
    append_number<std::uint32_t>(file, integer_in(numbers.at(0)));
    append_number<std::uint64_t>(file, 0);
  }
  // In every type, such bytes are finite and positive.
  const auto data_bytes =
      std::clamp<std::int64_t>(integer_in(description.at("data_bytes")), 0, max_data_bytes);
  file.resize(round_up<std::size_t>(file.size(), 256) + data_bytes, '<');
  return file;
}

void read_model(const model_files& files) {
  const model_spec spec = files.as_stored(read_model_spec(files.read_config()));
  const weight_sources weights = find_weights(*files.open_tensors(), spec, std::nullopt);
  for_each_matrix(weights, [](const matrix_source& matrix, matrix_place /*place*/) {
    std::ranges::for_each(matrix.parts, check_tensor);
  });
}

void run_gguf(std::string_view input) {
  const test::scratch_folder folder;
  const auto path = folder.write(
      "model.gguf", input.starts_with('{') ? written_from(input, write_file) : std::string(input));
  const std::unique_ptr<model_files> files = open_gguf_files(path);
  files->read_generation();
  files->read_chat_template("");
  if (files->has_tokenizer()) {
    check_tokenizer(files->read_tokenizer(), "<s> ab, é 12\n<|endoftext|>\xff");
  }
  if (const gguf_file file(path); file.contains("token_embd.weight")) {
    read_model(*files);
  } else {
    for (const auto& [name, tensor] : file.tensors()) {
      check_tensor(file.tensor(name));
    }
  }
}

/// Without its tokenizer, which would take most of the mutations and of the time.
json describe(const std::filesystem::path& path) {
  const gguf_header header = read_gguf_header(path);
  json keys = json::object();
  for (const auto& [key, value] : header.values->get_ref<const json::object_t&>()) {
    if (!key.starts_with("tokenizer.")) {
      const auto list = header.number_lists.find(key);
      keys[key] = list != header.number_lists.end() ? json(list->second) : value;
    }
  }
  json tensors = json::object();
  std::size_t data_bytes = 0;
  for (const auto& [name, tensor] : header.tensors) {
    json& numbers = tensors[name] = json::array({tensor.type->id});
    std::size_t weights = 1;
    for (const std::int64_t size : std::views::reverse(tensor.shape)) {
      numbers.push_back(size);
      weights *= size;
    }
    data_bytes = std::max(data_bytes, weights / tensor.shape.back() * tensor.row_bytes());
  }
  return {{"keys", keys}, {"tensors", tensors}, {"data_bytes", data_bytes}};
}

std::vector<std::string> gguf_seeds() {
  std::vector<std::string> inputs;
  for (const std::string name :
       {"gemma2", "gemma3", "gpt-oss", "gpt2", "granite", "granitemoe", "llama", "mixtral", "olmo2",
        "olmo3", "phi3", "qwen2-moe", "qwen3-moe", "qwen3", "smollm3", "types"}) {
    inputs.push_back(describe("tests/fixtures/gguf/" + name + ".gguf").dump());
  }
  for (const json& description : read_json_object("tests/fixtures/fuzz/gguf.json")) {
    inputs.push_back(description.dump());
    inputs.push_back(write_file(description));
  }
  inputs.push_back(test::read_bytes("tests/fixtures/gguf/tokenizer-sentencepiece.gguf"));
  return inputs;
}

constexpr auto gguf_words = std::to_array<std::string_view>(
    {R"("general.alignment":64,)", R"("split.count":2,)", R"("split.no":1,)",
     R"("split.tensors.count":1,)", R"("llama.rope.scaling.type":"yarn",)",
     R"("llama.rope.scaling.factor":2,)", R"("gemma3.attention.sliding_window_pattern":[1,0],)",
     "llama-bpe", "qwen2", "tekken", "gpt-4o", "smollm", "[PAD1]"});

}  // namespace

const target gguf{"gguf", run_gguf, gguf_seeds, gguf_words};

}  // namespace troupe::fuzz
