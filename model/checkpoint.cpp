#include "model/checkpoint.hpp"

#include <fmt/core.h>

#include <set>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "model/hub/names.hpp"
#include "model/safetensors.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

struct weight_layout {
  std::vector<std::string> files;
  std::map<std::string, std::string> file_of_tensor;  ///< Empty without an index.
};

/// As in transformers, a single file wins over an index.
weight_layout read_layout(const fs::path& folder) {
  if (is_file(folder / single_weights_name)) {
    return {.files = {single_weights_name}};
  }
  const fs::path index = folder / shard_index_name;
  if (!is_file(index)) {
    return {};
  }
  auto file_of_tensor = read_shard_index(index);
  std::set<std::string> files;
  for (const auto& [tensor, file] : file_of_tensor) {
    files.insert(file);
  }
  if (files.size() > max_shards) {
    throw error(fmt::format("{} names {} files, over the limit of {}; save it in larger shards",
                            index.string(), files.size(), max_shards));
  }
  return {{files.begin(), files.end()}, std::move(file_of_tensor)};
}

}  // namespace

checkpoint::checkpoint(const fs::path& folder) : folder_(folder) {
  const weight_layout layout = read_layout(folder);
  if (layout.files.empty()) {
    refuse_other_weight_formats(folder);
    throw error(fmt::format("{} has no weights; it needs {}, or {} and its shards", folder.string(),
                            single_weights_name, shard_index_name));
  }
  for (const std::string& name : layout.files) {
    if (!is_file(folder / name)) {
      throw error(fmt::format("{} lacks {}, which {} names; get the missing shard", folder.string(),
                              in_quotes(name), shard_index_name));
    }
    const auto file = std::make_shared<const safetensors_file>(folder / name);
    for (const auto& [tensor_name, entry] : file->entries()) {
      // Of a tensor that several shards hold, the copy that the index names counts.
      const auto listed = layout.file_of_tensor.find(tensor_name);
      if (listed == layout.file_of_tensor.end() || listed->second == name) {
        file_of_tensor_.emplace(tensor_name, file);
      }
    }
  }
}

bool checkpoint::contains(std::string_view name) const {
  return file_of_tensor_.contains(name);
}

stored_tensor checkpoint::tensor(std::string_view name) const {
  return file_of(name).tensor(std::string(name));
}

raw_tensor checkpoint::raw(std::string_view name) const {
  return file_of(name).raw(std::string(name));
}

const safetensors_file& checkpoint::file_of(std::string_view name) const {
  const auto found = file_of_tensor_.find(name);
  if (found == file_of_tensor_.end()) {
    throw error(fmt::format("the weights in {} lack tensor {}; check that they match config.json",
                            folder_.string(), in_quotes(name)));
  }
  return *found->second;
}

std::vector<std::string> weight_file_names(const fs::path& folder) {
  return read_layout(folder).files;
}

void refuse_other_weight_formats(const fs::path& folder) {
  if (is_file(folder / single_weights_name) || is_file(folder / shard_index_name)) {
    return;
  }
  std::error_code failure;
  for (fs::directory_iterator it(folder, failure), end; !failure && it != end;
       it.increment(failure)) {
    const std::string name = it->path().filename();
    if (name.starts_with("pytorch_model") && name.ends_with(".bin")) {
      throw error(fmt::format(
          "{} has its weights as {}, and only safetensors and GGUF can be read; load the model "
          "with transformers and write it with save_pretrained",
          folder.string(), in_quotes(name)));
    }
  }
}

}  // namespace troupe
