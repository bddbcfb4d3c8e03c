#include "model/fingerprint.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

// Compiled here, its state can lie on the stack.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <vector>

#include "base/error.hpp"
#include "base/file.hpp"
#include "model/checkpoint.hpp"
#include "model/gguf/file_names.hpp"
#include "model/hub/names.hpp"

namespace troupe {
namespace {

/// Small enough to be in the processor's cache still when it is hashed.
constexpr std::size_t piece_bytes = 256 << 10;

void add_file(XXH3_state_t& state, const std::filesystem::path& path) {
  const input_file file(path);
  XXH64_canonical_t length;
  XXH64_canonicalFromHash(&length, file.size_bytes());
  XXH3_128bits_update(&state, &length, sizeof length);
  std::vector<std::byte> buffer(piece_bytes);
  for (std::uint64_t offset = 0; offset < file.size_bytes(); offset += piece_bytes) {
    const auto piece =
        std::span(buffer).first(std::min<std::uint64_t>(piece_bytes, file.size_bytes() - offset));
    file.read(offset, piece);
    XXH3_128bits_update(&state, piece.data(), piece.size());
  }
}

std::string hash_of(const std::vector<std::filesystem::path>& files) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  for (const std::filesystem::path& path : files) {
    add_file(state, path);
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::vector<std::filesystem::path> files_of(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files{folder / "config.json"};
  for (const std::string& name : weight_file_names(folder)) {
    files.push_back(folder / name);
  }
  // The index chooses among the copies of a tensor that several shards hold.
  if (!is_file(folder / single_weights_name)) {
    files.push_back(folder / shard_index_name);
  }
  return files;
}

std::vector<std::filesystem::path> parts_of(const std::filesystem::path& gguf) {
  std::vector<std::filesystem::path> parts;
  for (const std::string& name : gguf_part_names(gguf.filename())) {
    parts.push_back(gguf.parent_path() / name);
  }
  return parts;
}

/// What changes when the file is written to or replaced.
std::array<std::int64_t, 4> stamp_of(const std::filesystem::path& path) {
  struct stat facts = {};
  stat(path.c_str(), &facts);
  return {static_cast<std::int64_t>(facts.st_ino), facts.st_size, facts.st_mtim.tv_sec,
          facts.st_mtim.tv_nsec};
}

class late_fingerprint {
public:
  explicit late_fingerprint(std::vector<std::filesystem::path> files) : files_(std::move(files)) {
    for (const std::filesystem::path& path : files_) {
      stamps_.emplace(path, stamp_of(path));
    }
  }

  std::string get() {
    const std::lock_guard lock(mutex_);
    if (value_.empty()) {
      check_stamps();
      std::string found = hash_of(files_);
      check_stamps();
      value_ = std::move(found);
    }
    return value_;
  }

private:
  void check_stamps() const {
    for (const auto& [path, stamp] : stamps_) {
      if (stamp_of(path) != stamp) {
        throw error(error_kind::unavailable,
                    fmt::format("the model's {} has changed since it was loaded, so its KV cannot "
                                "leave or enter this server; restart the server",
                                path.filename().string()));
      }
    }
  }

  std::vector<std::filesystem::path> files_;
  std::map<std::filesystem::path, std::array<std::int64_t, 4>> stamps_;
  std::mutex mutex_;
  std::string value_;
};

}  // namespace

std::string fingerprint_files(const std::filesystem::path& folder) {
  return hash_of(files_of(folder));
}

std::string stamp_of_model(const std::filesystem::path& place) {
  std::string text;
  for (const std::filesystem::path& path : is_file(place) ? parts_of(place) : files_of(place)) {
    for (const std::int64_t number : stamp_of(path)) {
      text += fmt::format("{} ", number);
    }
  }
  return text;
}

std::function<std::string()> fingerprint_files_later(const std::filesystem::path& folder) {
  return fingerprint_listed_files_later(files_of(folder));
}

std::function<std::string()> fingerprint_listed_files_later(
    std::vector<std::filesystem::path> files) {
  return std::bind_front(&late_fingerprint::get,
                         std::make_shared<late_fingerprint>(std::move(files)));
}

}  // namespace troupe
