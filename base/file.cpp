#include "base/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.hpp"
#include "base/text_encoding.hpp"

namespace troupe {
namespace {

error cannot_read(const std::filesystem::path& path, const std::string& reason) {
  return error(fmt::format("cannot read {}: {}", path.string(), reason));
}

std::string last_system_error() {
  return std::generic_category().message(errno);
}

}  // namespace

// O_NONBLOCK keeps a named pipe from hanging the open; regular files ignore it.
input_file::input_file(std::filesystem::path path)
    : path_(std::move(path)), file_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (file_.number() < 0) {
    throw cannot_read(path_, last_system_error());
  }
  struct stat status = {};
  if (::fstat(file_.number(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw cannot_read(path_, "it is not a regular file");
  }
  size_bytes_ = static_cast<std::uint64_t>(status.st_size);
}

void input_file::read(std::uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const auto count =
        ::pread(file_.number(), into.data(), into.size(), static_cast<off_t>(offset));
    if (count == 0) {
      throw cannot_read(path_, fmt::format("it is truncated at byte {}", offset));
    }
    if (count < 0 && errno != EINTR) {
      throw cannot_read(path_, last_system_error());
    }
    if (count > 0) {
      offset += static_cast<std::uint64_t>(count);
      into = into.subspan(static_cast<std::size_t>(count));
    }
  }
}

std::string read_text_file(const std::filesystem::path& path) {
  const input_file file(path);
  if (file.size_bytes() > max_text_file_bytes) {
    throw cannot_read(path, fmt::format("it is over the limit of {} MiB for a text file",
                                        max_text_file_bytes >> 20));
  }
  std::string text(file.size_bytes(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  return decode_text(std::move(text), path.string());
}

}  // namespace troupe
