#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "base/byte_source.hpp"
#include "base/descriptor.hpp"

namespace troupe {

/// A regular file that is open for reading. Failures throw `error` with its path.
class input_file final : public byte_source {
public:
  explicit input_file(std::filesystem::path path);

  std::uint64_t size_bytes() const { return size_bytes_; }
  void read(std::uint64_t offset, std::span<std::byte> into) const override;

private:
  std::filesystem::path path_;
  descriptor file_;
  std::uint64_t size_bytes_ = 0;
};

/// Far above the largest published tokenizer.json (about 35 MB).
constexpr std::uint64_t max_text_file_bytes = std::uint64_t{256} << 20;

/// The whole of a text file, as `decode_text` gives it.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace troupe
