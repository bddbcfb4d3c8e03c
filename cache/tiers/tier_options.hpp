#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace troupe {

/// Where blocks are kept beyond the device. A tier is off if its first field is 0 or empty.
struct tier_options {
  std::int64_t host_bytes = 0;
  std::filesystem::path disk;
  std::int64_t disk_bytes = std::int64_t{16} << 30;
  std::string store_url;
  std::int64_t store_bytes = std::int64_t{4} << 30;
  std::string store_secret;  ///< Signs the store's records, unless it is empty.

  bool any() const { return host_bytes > 0 || outlives_process(); }
  bool outlives_process() const { return !disk.empty() || !store_url.empty(); }
};

}  // namespace troupe
