#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "model/raw_tensor.hpp"
#include "model/tensor_store.hpp"

namespace troupe {

class safetensors_file;

/// A model's weights: model.safetensors, or the shards that model.safetensors.index.json names.
class checkpoint final : public tensor_store {
public:
  /// Validates every file's header and reads no weights.
  explicit checkpoint(const std::filesystem::path& folder);

  bool contains(std::string_view name) const override;

  /// Throws if the tensor is missing or of a type other than f32, f16 and bf16. The result keeps
  /// its file open, and may outlive the checkpoint.
  stored_tensor tensor(std::string_view name) const override;
  /// The same, for a tensor of any type.
  raw_tensor raw(std::string_view name) const;

private:
  const safetensors_file& file_of(std::string_view name) const;

  std::filesystem::path folder_;
  std::map<std::string, std::shared_ptr<const safetensors_file>, std::less<>> file_of_tensor_;
};

constexpr const char* single_weights_name = "model.safetensors";
constexpr const char* shard_index_name = "model.safetensors.index.json";

/// Every shard stays open, and processes often may open only 1,024 files.
constexpr std::size_t max_shards = 900;

/// The names of the files that a checkpoint in `folder` consists of, whether or not each is there.
/// Empty if the folder has neither model.safetensors nor an index.
std::vector<std::string> weight_file_names(const std::filesystem::path& folder);

/// Throws if `folder` has its weights only as PyTorch files.
void refuse_other_weight_formats(const std::filesystem::path& folder);

}  // namespace troupe
