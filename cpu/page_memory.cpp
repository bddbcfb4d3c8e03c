#include "cpu/page_memory.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/error.hpp"

namespace troupe {

page_memory::page_memory(std::size_t size_bytes, page_size pages) : size_bytes_(size_bytes) {
  void* mapping = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) {
    throw error(error_kind::unavailable,
                fmt::format("out of memory: cannot reserve {} MiB; raise the process's memory "
                            "limit, or lower --kv-cache-memory-bytes",
                            size_bytes >> 20));
  }
  madvise(mapping, size_bytes, pages == page_size::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  data_ = static_cast<std::byte*>(mapping);
}

page_memory::page_memory(page_memory&& other) noexcept {
  *this = std::move(other);
}

page_memory& page_memory::operator=(page_memory&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_bytes_, other.size_bytes_);
  return *this;
}

page_memory::~page_memory() {
  if (data_ != nullptr) {
    munmap(data_, size_bytes_);
  }
}

void page_memory::populate(std::size_t offset, std::size_t size_bytes) const {
  const std::size_t lead_bytes = offset % static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  // Linux refuses before 5.14, and the pages then come as they are written.
  madvise(data_ + offset - lead_bytes, lead_bytes + size_bytes, MADV_POPULATE_WRITE);
}

std::byte* page_arena::allocate(std::size_t size_bytes) {
  size_bytes = round_up<std::size_t>(size_bytes, 64);
  if (mappings_.empty() || used_bytes_ + size_bytes > mappings_.back().size_bytes()) {
    mappings_.emplace_back(std::max(size_bytes, least_mapping_bytes_), pages_);
    used_bytes_ = 0;
  }
  return mappings_.back().data() + std::exchange(used_bytes_, used_bytes_ + size_bytes);
}

}  // namespace troupe
