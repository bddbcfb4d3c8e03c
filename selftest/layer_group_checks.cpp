#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/paged_batch.hpp"
#include "selftest/operation_checks.hpp"
#include "selftest/rig.hpp"

namespace troupe::selftest {
namespace {

constexpr int page_layers = 2;
constexpr int length = 144;
constexpr int sequences = 2;

/// Two sequences that are kept twice: in whole blocks, and in the pages of groups.
class grouped_rig {
public:
  grouped_rig(const backend_factory& open, const layer_groups& groups, const kv_shape& page)
      : groups_(groups),
        whole_(with_layers(page, page_layers * groups.count())),
        blocks_(sequences * length / page.block_tokens),
        device_(open, {.rows = sequences * length,
                       .slots = sequences,
                       .length = length,
                       .query_heads = page.heads,
                       .kv = whole_,
                       .vocabulary = 1,
                       .groups = groups}),
        table_(groups.count(), block_count()),
        in_blocks_(device_->create_kv_storage(whole_, block_count())),
        in_pages_(device_->create_kv_storage(page, block_count() * groups.count())) {
    std::iota(blocks_.begin(), blocks_.end(), 0);
    for (block_id page_number = block_count() * groups.count(); const block_id block : blocks_) {
      std::ranges::generate(table_.pages_of(block), [&] { return --page_number; });
    }
  }

  /// Continues each sequence by so many tokens.
  void expect_same_bits(examination& exam, std::array<int, sequences> tokens) {
    batch step;
    const std::size_t each = blocks_.size() / sequences;
    for (int sequence = 0; sequence < sequences; ++sequence) {
      step.add_run(std::vector<token_id>(tokens[sequence]), lengths_[sequence],
                   std::span(blocks_).subspan(sequence * each, each));
      lengths_[sequence] += tokens[sequence];
    }
    const table qkv = random_table(whole_.layers * step.rows(), 3 * width(), lengths_[0]);
    paged_batch paged(table_, groups_, whole_.block_tokens);
    exam.expect_equal(attend(paged.of(step), *in_pages_, qkv), attend(step, *in_blocks_, qkv));
  }

private:
  static kv_shape with_layers(kv_shape shape, int layers) {
    shape.layers = layers;
    return shape;
  }

  int block_count() const { return static_cast<int>(blocks_.size()); }
  int width() const { return whole_.heads * whole_.head_size; }

  /// `qkv` and the result have the step's rows for each layer.
  table attend(const batch& step, kv_storage& cache, const table& qkv) {
    const tensor_view in = device_.input(qkv);
    const tensor_view out = device_.output(qkv.rows, width());
    device_.run(step, [&](step_extent) {
      for (int layer = 0; layer < whole_.layers; ++layer) {
        const tensor_view heads = in.slice(layer * step.rows(), step.rows());
        const int window = layer < page_layers * groups_.full ? 0 : groups_.reach;
        device_->store_heads(cache, layer, heads, {});
        device_->attend(out.slice(layer * step.rows(), step.rows()), heads, cache, layer,
                        {.window = window});
      }
    });
    return device_.read_output(out);
  }

  layer_groups groups_;
  kv_shape whole_;
  std::vector<block_id> blocks_;
  rig device_;
  page_table table_;
  std::unique_ptr<kv_storage> in_blocks_;
  std::unique_ptr<kv_storage> in_pages_;
  std::array<int, sequences> lengths_{};
};

}  // namespace

void check_layer_groups(examination& exam) {
  using enum number_type;
  const std::array<std::pair<layer_groups, kv_shape>, 3> cases = {{
      {{.full = 1, .sliding = 2, .reach = 21}, {page_layers, 2, 32, 16, f16}},
      {{.full = 2, .sliding = 1, .reach = 40}, {page_layers, 1, 16, 48, f32}},
      {{.full = 0, .sliding = 1, .reach = 16}, {page_layers, 1, 16, 16, int8}},
  }};
  for (const auto& [groups, page] : cases) {
    exam.begin_case(fmt::format("{} full and {} sliding groups, window {}, blocks of {} in {}",
                                groups.full, groups.sliding, groups.reach, page.block_tokens,
                                name_of(page.type)));
    grouped_rig pair(exam.device(), groups, page);
    for (const auto tokens : {std::array{70, 3}, std::array{30, 60}, std::array{1, 1}}) {
      pair.expect_same_bits(exam, tokens);
    }
  }
}

}  // namespace troupe::selftest
