#include "tests/support/scratch_folder.hpp"

#include <cstdlib>
#include <fstream>

#include "base/assert.hpp"
#include "base/file.hpp"

namespace troupe::test {

scratch_folder::scratch_folder() {
  std::string pattern = std::filesystem::temp_directory_path() / "troupe-test-XXXXXX";
  TROUPE_ASSERT(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

scratch_folder::~scratch_folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path scratch_folder::write(const std::filesystem::path& name,
                                            std::string_view content) const {
  auto file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

std::string read_bytes(const std::filesystem::path& path) {
  const input_file file(path);
  std::string bytes(file.size_bytes(), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace troupe::test
