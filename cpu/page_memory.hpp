#pragma once

#include <cstddef>
#include <vector>

namespace troupe {

enum class page_size { normal, huge };

/// Zeroed address space, whose pages take memory only once they are written.
class page_memory {
public:
  page_memory() = default;
  page_memory(std::size_t size_bytes, page_size pages);
  page_memory(page_memory&& other) noexcept;
  page_memory& operator=(page_memory&& other) noexcept;
  ~page_memory();

  std::byte* data() const { return data_; }
  std::size_t size_bytes() const { return size_bytes_; }

  /// Takes the range's pages in one call, which is cheaper than a fault for each.
  void populate(std::size_t offset, std::size_t size_bytes) const;

private:
  std::byte* data_ = nullptr;
  std::size_t size_bytes_ = 0;
};

/// Hands out zeroed, cache-line-aligned pieces of large mappings, and frees them all at its end.
class page_arena {
public:
  /// Each mapping ends in one part-used huge page at most, which at the usual size is under 1%.
  explicit page_arena(page_size pages, std::size_t least_mapping_bytes = std::size_t{256} << 20)
      : pages_(pages), least_mapping_bytes_(least_mapping_bytes) {}

  std::byte* allocate(std::size_t size_bytes);

private:
  page_size pages_;
  std::size_t least_mapping_bytes_;
  std::vector<page_memory> mappings_;
  std::size_t used_bytes_ = 0;  ///< Of the last mapping.
};

}  // namespace troupe
