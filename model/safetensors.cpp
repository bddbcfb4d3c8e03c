#include "model/safetensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "base/json.hpp"
#include "model/hub/names.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;
using entry = safetensors_file::entry;

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

/// The file begins with the header's size, in this many bytes.
constexpr std::uint64_t prefix_bytes = 8;

struct element_type {
  std::string_view dtype;
  std::uint64_t bits = 0;
  std::optional<number_type> number = std::nullopt;
};

constexpr auto element_types = std::to_array<element_type>({
    {"F32", 32, number_type::f32},
    {"F16", 16, number_type::f16},
    {"BF16", 16, number_type::bf16},
    {"F64", 64},
    {"F8_E4M3", 8},
    {"F8_E5M2", 8},
    {"BOOL", 8},
    {"I8", 8},
    {"U8", 8},
    {"I16", 16},
    {"U16", 16},
    {"I32", 32},
    {"U32", 32},
    {"I64", 64},
    {"U64", 64},
});

const element_type* find_element_type(std::string_view dtype) {
  const auto found = std::ranges::find(element_types, dtype, &element_type::dtype);
  return found == element_types.end() ? nullptr : &*found;
}

error damaged(const fs::path& path, std::string_view reason) {
  return error(fmt::format("{} is not a valid safetensors file: {}; delete it and get it again",
                           path.string(), reason));
}

error truncated(const fs::path& path, std::uint64_t has_bytes, std::uint64_t needs_bytes) {
  return error(
      fmt::format("{} is truncated: it has {} bytes and needs {}; delete it and get it again",
                  path.string(), has_bytes, needs_bytes));
}

std::string read_header(const input_file& file, const fs::path& path) {
  if (file.size_bytes() < prefix_bytes) {
    throw truncated(path, file.size_bytes(), prefix_bytes);
  }
  std::uint64_t header_bytes = 0;
  file.read(0, std::as_writable_bytes(std::span(&header_bytes, 1)));
  if (header_bytes > max_safetensors_header_bytes) {
    refuse_lfs_pointer(path);
    throw damaged(path, fmt::format("its header claims {} bytes, over the limit of {}",
                                    header_bytes, max_safetensors_header_bytes));
  }
  if (file.size_bytes() < prefix_bytes + header_bytes) {
    throw truncated(path, file.size_bytes(), prefix_bytes + header_bytes);
  }
  std::string header(header_bytes, '\0');
  file.read(prefix_bytes, std::as_writable_bytes(std::span(header)));
  return header;
}

/// The list at `key`, if it holds only integers from 0 to 2^63 - 1.
std::optional<std::vector<std::int64_t>> counts_at(const json& fields, const char* key) {
  const auto list = fields.find(key);
  if (list == fields.end() || !list->is_array()) {
    return std::nullopt;
  }
  std::vector<std::int64_t> counts;
  for (const json& item : *list) {
    if (!item.is_number_unsigned() || !std::in_range<std::int64_t>(item.get<std::uint64_t>())) {
      return std::nullopt;
    }
    counts.push_back(item.get<std::int64_t>());
  }
  return counts;
}

/// Nothing if the extents overflow, even where an extent of 0 empties the tensor.
std::optional<std::uint64_t> size_bytes_of(const std::vector<std::int64_t>& shape,
                                           const element_type& type) {
  auto bits = static_cast<std::int64_t>(type.bits);
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(bits, std::max<std::int64_t>(extent, 1), &bits)) {
      return std::nullopt;
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bits / 8;
}

entry parse_entry(const std::string& name, const json& fields, const fs::path& path) {
  const auto wrong = [&](std::string_view problem) {
    return damaged(path, fmt::format("tensor {} {}", in_quotes(name), problem));
  };
  const auto dtype = fields.find("dtype");
  if (dtype == fields.end() || !dtype->is_string()) {
    throw wrong("has no dtype");
  }
  const auto shape = counts_at(fields, "shape");
  if (!shape || shape->size() > max_tensor_rank) {
    throw wrong(fmt::format("needs a shape of at most {} whole numbers", max_tensor_rank));
  }
  const auto offsets = counts_at(fields, "data_offsets");
  if (!offsets || offsets->size() != 2 || offsets->front() > offsets->back()) {
    throw wrong("needs two data_offsets in rising order");
  }
  entry result{dtype->get<std::string>(), *shape, static_cast<std::uint64_t>(offsets->front()),
               static_cast<std::uint64_t>(offsets->back())};
  // The format keeps gaining types. An unknown one cannot be read, so its size does no harm.
  if (const element_type* type = find_element_type(result.dtype)) {
    const auto size_bytes = size_bytes_of(result.shape, *type);
    if (!size_bytes) {
      throw wrong("has a shape whose size overflows");
    }
    if (*size_bytes != result.end - result.begin) {
      throw wrong(fmt::format("has {} bytes where its shape needs {}", result.end - result.begin,
                              *size_bytes));
    }
  }
  return result;
}

/// The size of all tensors together, which must lie end to end.
std::uint64_t data_bytes_of(const safetensors_file::entry_map& entries, const fs::path& path) {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges;
  ranges.reserve(entries.size());
  for (const auto& [name, tensor] : entries) {
    ranges.emplace_back(tensor.begin, tensor.end);
  }
  std::ranges::sort(ranges);
  std::uint64_t position = 0;
  for (const auto& [begin, end] : ranges) {
    if (begin != position) {
      throw damaged(path, fmt::format("its tensors {} at offset {}",
                                      begin < position ? "overlap" : "leave a gap", begin));
    }
    position = end;
  }
  return position;
}

}  // namespace

safetensors_file::safetensors_file(fs::path path)
    : path_(std::move(path)), file_(std::make_shared<input_file>(path_)) {
  const std::string text = read_header(*file_, path_);
  data_offset_bytes_ = prefix_bytes + text.size();
  const json header = parse_json(text, fmt::format("the header of {}", path_.string()));
  if (!header.is_object()) {
    throw damaged(path_, "its header is not a JSON object");
  }
  for (const auto& [name, fields] : header.get_ref<const json::object_t&>()) {
    if (name != "__metadata__") {
      entries_.emplace(name, parse_entry(name, fields, path_));
    }
  }
  const std::uint64_t needs_bytes = data_offset_bytes_ + data_bytes_of(entries_, path_);
  if (file_->size_bytes() < needs_bytes) {
    throw truncated(path_, file_->size_bytes(), needs_bytes);
  }
  if (file_->size_bytes() > needs_bytes) {
    throw damaged(
        path_, fmt::format("{} bytes follow its last tensor", file_->size_bytes() - needs_bytes));
  }
}

stored_tensor safetensors_file::tensor(const std::string& name) const {
  const entry& found = entries_.at(name);
  const element_type* type = find_element_type(found.dtype);
  if (type == nullptr || !type->number) {
    throw error(fmt::format("tensor {} in {} has type {}; use a checkpoint in F32, F16 or BF16",
                            in_quotes(name), path_.string(), in_quotes(found.dtype)));
  }
  return {*type->number, found.shape, file_, data_offset_bytes_ + found.begin};
}

raw_tensor safetensors_file::raw(const std::string& name) const {
  const entry& found = entries_.at(name);
  return {name, found.dtype, found.shape, file_, data_offset_bytes_ + found.begin};
}

std::map<std::string, std::string> read_shard_index(const fs::path& path) {
  const auto wrong = [&](std::string_view problem) {
    return error(fmt::format("{} {}; delete it and get it again", path.string(), problem));
  };
  refuse_lfs_pointer(path);
  const json index = read_json_object(path);
  const auto weight_map = index.find("weight_map");
  if (weight_map == index.end() || !weight_map->is_object() || weight_map->empty()) {
    throw wrong("has no weight_map that names files");
  }
  std::map<std::string, std::string> file_of_tensor;
  for (const auto& [name, file] : weight_map->get_ref<const json::object_t&>()) {
    if (!file.is_string() || !stays_in_folder(file.get_ref<const std::string&>())) {
      throw wrong(fmt::format("names no file inside its folder for tensor {}", in_quotes(name)));
    }
    file_of_tensor.emplace(name, file.get<std::string>());
  }
  return file_of_tensor;
}

void refuse_lfs_pointer(const fs::path& path) {
  constexpr std::string_view mark = "version https://git-lfs";
  const input_file file(path);
  std::string start(std::min<std::uint64_t>(mark.size(), file.size_bytes()), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (start == mark) {
    throw error(fmt::format(
        "{} is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder",
        path.string()));
  }
}

}  // namespace troupe
