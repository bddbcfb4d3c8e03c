#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/file.hpp"
#include "base/json.hpp"
#include "model/gguf/tensor_types.hpp"

namespace troupe {

// Published files stay under a fourth of each.
constexpr std::uint64_t max_gguf_header_bytes = std::uint64_t{256} << 20;
constexpr std::uint64_t max_gguf_keys = 4096;
constexpr std::uint64_t max_gguf_list_elements = 1 << 23;  ///< Of all lists together.
constexpr std::uint64_t max_gguf_tensors = 1 << 16;

struct gguf_tensor {
  const gguf_type* type = nullptr;
  std::vector<std::int64_t> shape;  ///< With the inputs last, which reverses the file's order.
  std::shared_ptr<const input_file> file;
  std::uint64_t offset_bytes = 0;  ///< From the file's start.

  std::size_t row_bytes() const { return shape.back() / type->block_weights * type->block_bytes; }
};

template <class Value>
using gguf_map = std::map<std::string, Value, std::less<>>;

struct gguf_header {
  /// An object with every key, in which a list stands as an empty one.
  std::shared_ptr<const json> values;
  gguf_map<std::vector<std::string>> text_lists;
  gguf_map<std::vector<double>> number_lists;
  gguf_map<gguf_tensor> tensors;  ///< Each lies within the file.
};

/// Reads and checks all that stands before one file's weights. Throws `error`.
gguf_header read_gguf_header(const std::filesystem::path& path);

/// Whether it is a file that begins as GGUF does.
bool has_gguf_magic(const std::filesystem::path& path);

}  // namespace troupe
