#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace troupe::test {

/// A new, empty folder that is removed with this object.
class scratch_folder {
public:
  scratch_folder();
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;
  ~scratch_folder();

  const std::filesystem::path& path() const { return path_; }

  /// Writes a file, with the folders above it, and returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const;

private:
  std::filesystem::path path_;
};

/// The whole of a file, as it is stored.
std::string read_bytes(const std::filesystem::path& path);

}  // namespace troupe::test
