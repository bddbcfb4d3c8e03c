#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/file.hpp"
#include "base/stored_tensor.hpp"
#include "model/raw_tensor.hpp"

namespace troupe {

/// The format's own limit.
constexpr std::uint64_t max_safetensors_header_bytes = 100'000'000;
constexpr std::size_t max_tensor_rank = 16;

/// One .safetensors file, whose header has been checked against itself and the file's size.
class safetensors_file {
public:
  struct entry {
    std::string dtype;
    std::vector<std::int64_t> shape;
    std::uint64_t begin = 0;  ///< Both count bytes from the end of the header.
    std::uint64_t end = 0;
  };
  using entry_map = std::map<std::string, entry, std::less<>>;

  explicit safetensors_file(std::filesystem::path path);

  const entry_map& entries() const { return entries_; }

  /// `name` is one of the entries. Throws if its type is not f32, f16 or bf16.
  stored_tensor tensor(const std::string& name) const;
  raw_tensor raw(const std::string& name) const;

private:
  std::filesystem::path path_;
  std::shared_ptr<const input_file> file_;
  std::uint64_t data_offset_bytes_ = 0;
  entry_map entries_;
};

/// Reads model.safetensors.index.json: for each tensor, its file. No file lies outside the index's
/// folder.
std::map<std::string, std::string> read_shard_index(const std::filesystem::path& path);

/// Throws if the file is the stub that `git clone` leaves where Git LFS is not installed.
void refuse_lfs_pointer(const std::filesystem::path& path);

}  // namespace troupe
