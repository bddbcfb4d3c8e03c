#include "workers/shared_page_table.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <system_error>

#include "base/error.hpp"

namespace troupe {
namespace {

error last_failure() {
  return {error_kind::unavailable,
          "cannot share memory with the worker: " + std::generic_category().message(errno)};
}

}  // namespace

descriptor make_shared_memory() {
  descriptor memory(memfd_create("troupe pages", MFD_CLOEXEC));
  if (memory.number() < 0) {
    throw last_failure();
  }
  return memory;
}

std::shared_ptr<page_table> map_page_table(int memory, int groups, int blocks) {
  const std::size_t size_bytes = sizeof(block_id) * groups * blocks;
  void* start = ftruncate(memory, static_cast<off_t>(size_bytes)) == 0
                    ? mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0)
                    : MAP_FAILED;
  if (start == MAP_FAILED) {
    throw last_failure();
  }
  const auto unmap = [size_bytes](block_id* pages) { munmap(pages, size_bytes); };
  return std::make_shared<page_table>(
      groups, std::shared_ptr<block_id[]>(static_cast<block_id*>(start), unmap));
}

}  // namespace troupe
