#include "model/paged_blocks.hpp"

#include <cstring>

#include "base/assert.hpp"

namespace troupe {
namespace {

class paged_blocks final : public block_access {
public:
  paged_blocks(block_access& pages, const page_table& table, std::vector<int> kv_layers)
      : pages_(pages), table_(table), kv_layers_(std::move(kv_layers)) {}

  std::size_t block_bytes() const override { return pages_.block_bytes() * table_.groups(); }

  void read_block(block_id block, std::span<std::byte> into) override {
    TROUPE_ASSERT(into.size() == block_bytes());
    std::vector<std::byte> bytes(pages_.block_bytes());
    for (int group = 0; const block_id page : table_.pages_of(block)) {
      pages_.read_block(page, bytes);
      for_each_layer(group++, [&](std::size_t in_block, std::size_t in_page, std::size_t size) {
        std::memcpy(&into[in_block], &bytes[in_page], size);
      });
    }
  }

  void write_block(block_id block, std::span<const std::byte> from) override {
    TROUPE_ASSERT(from.size() == block_bytes());
    std::vector<std::byte> bytes(pages_.block_bytes());
    for (int group = 0; const block_id page : table_.pages_of(block)) {
      for_each_layer(group++, [&](std::size_t in_block, std::size_t in_page, std::size_t size) {
        std::memcpy(&bytes[in_page], &from[in_block], size);
      });
      pages_.write_block(page, bytes);
    }
  }

private:
  template <class Copy>
  void for_each_layer(int group, Copy copy) const {
    const std::size_t layer_bytes = block_bytes() / kv_layers_.size();
    const auto page_layers = static_cast<int>(pages_.block_bytes() / layer_bytes);
    for (std::size_t layer = 0; layer < kv_layers_.size(); ++layer) {
      if (kv_layers_[layer] / page_layers == group) {
        copy(layer * layer_bytes, kv_layers_[layer] % page_layers * layer_bytes, layer_bytes);
      }
    }
  }

  block_access& pages_;
  const page_table& table_;
  std::vector<int> kv_layers_;
};

}  // namespace

std::unique_ptr<block_access> join_pages(block_access& pages, const page_table& table,
                                         std::vector<int> kv_layers) {
  return std::make_unique<paged_blocks>(pages, table, std::move(kv_layers));
}

}  // namespace troupe
