#include "model/gguf/gguf_file.hpp"

#include <fmt/core.h>

#include "base/excerpt.hpp"
#include "model/gguf/file_names.hpp"
#include "model/gguf/tensor_sources.hpp"
#include "model/hub/names.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> find_parts(const fs::path& path) {
  std::vector<fs::path> parts;
  for (const std::string& name : gguf_part_names(path.filename())) {
    parts.push_back(path.parent_path() / name);
    if (parts.back() != path && !is_file(parts.back())) {
      throw error(error_kind::not_found,
                  fmt::format("{} is one part of a model, and {} is not beside it; get all parts",
                              path.string(), in_quotes(name)));
    }
  }
  return parts;
}

template <class Element>
std::span<const Element> list_in(const gguf_map<std::vector<Element>>& lists,
                                 const config& metadata, std::string_view key,
                                 std::string_view kind) {
  if (const auto found = lists.find(key); found != lists.end()) {
    return found->second;
  }
  if (metadata.has(key)) {
    throw metadata.fault(key, fmt::format("must be a list of {}", kind));
  }
  return {};
}

}  // namespace

gguf_file::gguf_file(const fs::path& path)
    : parts_(find_parts(path)),
      header_(read_gguf_header(parts_.front())),
      metadata_(header_.values, parts_.front().string() + ": ") {
  check_place(metadata_, 0);
  for (std::size_t part = 1; part < parts_.size(); ++part) {
    add_part(part);
  }
  const int count = static_cast<int>(header_.tensors.size());
  if (const int stated = metadata_.integer("split.tensors.count", count); stated != count) {
    throw metadata_.fault("split.tensors.count",
                          fmt::format("is {}, but the parts hold {} tensors", stated, count));
  }
}

void gguf_file::check_place(const config& settings, std::size_t part) const {
  // A file that was merged from parts has a count of 0.
  const std::int64_t count = std::max(1, settings.integer("split.count", 1));
  const std::int64_t index = settings.integer("split.no", 0);
  if (count != std::ssize(parts_) || index != static_cast<std::int64_t>(part)) {
    throw error(fmt::format(
        "{} is part {} of {}, which its name does not say; parts end as in -00001-of-00002.gguf",
        parts_[part].string(), index + 1, count));
  }
}

void gguf_file::add_part(std::size_t part) {
  gguf_header next = read_gguf_header(parts_[part]);
  check_place({next.values, parts_[part].string() + ": "}, part);
  header_.tensors.merge(next.tensors);
  if (!next.tensors.empty()) {
    throw fault(
        fmt::format("has the tensor {} in two parts", in_quotes(next.tensors.begin()->first)));
  }
  if (header_.tensors.size() > max_gguf_tensors) {
    throw fault(fmt::format("and its parts pass the limit of {} tensors", max_gguf_tensors));
  }
}

std::span<const std::string> gguf_file::texts(std::string_view key) const {
  return list_in(header_.text_lists, metadata_, key, "strings");
}

std::span<const double> gguf_file::numbers(std::string_view key) const {
  return list_in(header_.number_lists, metadata_, key, "numbers");
}

bool gguf_file::has_list(std::string_view key) const {
  return header_.text_lists.contains(key) || header_.number_lists.contains(key);
}

stored_tensor gguf_file::tensor(std::string_view name, int paired_head_size) const {
  const auto found = header_.tensors.find(name);
  if (found == header_.tensors.end()) {
    throw fault(fmt::format("lacks the tensor {}", in_quotes(name)));
  }
  return open_gguf_tensor(found->second, paired_head_size,
                          fmt::format("tensor {} of {}", in_quotes(name), parts_.front().string()));
}

error gguf_file::fault(std::string_view complaint) const {
  return error(fmt::format("{} {}", parts_.front().string(), complaint));
}

}  // namespace troupe
