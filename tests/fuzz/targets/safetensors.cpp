// An input's first byte says whether the rest is a file, a header with the data after a zero byte,
// an index of shards, or the description of a quantized checkpoint.

#include "model/safetensors.hpp"

#include "base/assert.hpp"
#include "model/quantized/quantized_checkpoint.hpp"
#include "tests/fuzz/harness/description.hpp"
#include "tests/fuzz/harness/target.hpp"
#include "tests/fuzz/harness/tensor_check.hpp"
#include "tests/support/scratch_folder.hpp"

namespace troupe::fuzz {
namespace {

constexpr std::string_view sample_header =
    R"({"__metadata__":{"format":"pt"},"a":{"dtype":"F16","shape":[2,2],"data_offsets":[0,8]},)"
    R"("b":{"dtype":"F32","shape":[],"data_offsets":[8,12]},)"
    R"("c":{"dtype":"BF16","shape":[3,0],"data_offsets":[12,12]}})";
constexpr std::string_view sample_data = "0123456789ab";

std::string file_of(std::string_view header, std::string_view data) {
  std::string file;
  append_number<std::uint64_t>(file, header.size());
  return file.append(header).append(data);
}

void read_file(std::string_view bytes) {
  const test::scratch_folder folder;
  const safetensors_file file(folder.write(single_weights_name, bytes));
  for (const auto& [name, entry] : file.entries()) {
    TROUPE_ASSERT(file.raw(name).offset_bytes + (entry.end - entry.begin) <= bytes.size());
    check_tensor(file.tensor(name));
  }
}

void read_header(std::string_view input) {
  const std::size_t end = std::min(input.find('\0'), input.size());
  read_file(file_of(input.substr(0, end), input.substr(std::min(end + 1, input.size()))));
}

void read_index(std::string_view index) {
  const test::scratch_folder folder;
  folder.write("shard", file_of(sample_header, sample_data));
  folder.write(shard_index_name, index);
  for (const std::filesystem::path name : weight_file_names(folder.path())) {
    TROUPE_ASSERT(name.is_relative() && *name.lexically_normal().begin() != "..");
  }
  check_tensor(checkpoint(folder.path()).tensor("a"));
}

/// Each tensor is described as [dtype, shape, the bits of the elements that it repeats].
std::string write_tensors(const json& description) {
  constexpr std::int64_t max_elements = 1 << 13;
  json header = json::object();
  std::string data;
  for (const auto& tensor : description.at("tensors").items()) {
    const auto dtype = tensor.value().at(0).get<std::string>();
    const json& shape = tensor.value().at(1);
    const json& elements = tensor.value().at(2);
    std::int64_t count = 1;
    for (const json& size : shape) {
      count *= std::clamp<std::int64_t>(integer_in(size), 0, max_elements + 1);
      if (count > max_elements || elements.empty()) {
        throw error("the description has a tensor that cannot be filled");
      }
    }
    const std::size_t element_bytes =
        dtype.ends_with("64") ? 8 : (dtype.ends_with("32") ? 4 : (dtype.ends_with("16") ? 2 : 1));
    const std::size_t begin = data.size();
    for (std::size_t index = 0; std::cmp_less(index, count); ++index) {
      const std::size_t place = index * elements.size() / count;
      const std::int64_t bits = integer_in(elements.at(place));
      data.append(reinterpret_cast<const char*>(&bits), element_bytes);
    }
    header[tensor.key()] = {
        {"dtype", dtype}, {"shape", shape}, {"data_offsets", {begin, data.size()}}};
  }
  return file_of(header.dump(), data);
}

/// The description is also the config.json.
void read_quantized(std::string_view description) {
  const std::string file = written_from(description, write_tensors);
  const test::scratch_folder folder;
  folder.write("config.json", description);
  if (const auto settings = read_checkpoint_quantization(folder.path())) {
    folder.write(single_weights_name, file);
    check_tensor(quantized_checkpoint(folder.path(), *settings).tensor("m.weight"));
  }
}

constexpr std::array readers{read_file, read_header, read_index, read_quantized};

void run_safetensors(std::string_view input) {
  const auto read = readers[take_choice(input, readers.size())];
  read(input);
}

std::vector<std::string> safetensors_seeds() {
  std::vector<std::string> inputs{
      choices({0}) + file_of(sample_header, sample_data),
      choices({1}).append(sample_header).append(1, '\0').append(sample_data),
      choices({2}) + R"({"metadata":{"total_size":NaN},"weight_map":{"a":"shard","b":"shard"}})"};
  for (const json& description : read_json_object("tests/fixtures/fuzz/checkpoints.json")) {
    inputs.push_back(choices({3}) + description.dump());
  }
  return inputs;
}

constexpr auto safetensors_words = std::to_array<std::string_view>(
    {"F64", "F8_E5M2", "BOOL", "U16", "I64", "../", "/", "\\u0000", "version https://git-lfs"});

}  // namespace

const target safetensors{"safetensors", run_safetensors, safetensors_seeds, safetensors_words};

}  // namespace troupe::fuzz
