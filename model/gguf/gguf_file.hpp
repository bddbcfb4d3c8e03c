#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/stored_tensor.hpp"
#include "model/config.hpp"
#include "model/gguf/header.hpp"

namespace troupe {

/// A GGUF file with all its parts, under its own keys and names.
class gguf_file {
public:
  /// `path` is the file or any of its parts. Checks all headers, and reads no weights.
  explicit gguf_file(const std::filesystem::path& path);

  const std::vector<std::filesystem::path>& parts() const { return parts_; }

  /// Lists are not in it, although their keys are.
  const config& metadata() const { return metadata_; }
  /// Empty if absent. Throws `error` if the key holds something else.
  std::span<const std::string> texts(std::string_view key) const;
  std::span<const double> numbers(std::string_view key) const;
  bool has_list(std::string_view key) const;

  const gguf_map<gguf_tensor>& tensors() const { return header_.tensors; }
  bool contains(std::string_view name) const { return header_.tensors.contains(name); }

  /// Throws `error` if it is missing. The result may outlive this object.
  ///
  /// With a `paired_head_size`, the file has the two halves of each head's rows interleaved, and
  /// the result has one after the other.
  stored_tensor tensor(std::string_view name, int paired_head_size = 0) const;

  /// Reads "FILE COMPLAINT".
  error fault(std::string_view complaint) const;

private:
  void check_place(const config& settings, std::size_t part) const;
  void add_part(std::size_t part);

  std::vector<std::filesystem::path> parts_;
  gguf_header header_;  ///< The first part's, with the tensors of all.
  config metadata_;
};

}  // namespace troupe
