#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "base/paged_batch.hpp"

namespace troupe::test {

/// The pages of a `hashing_model` whose layers slide. Each holds a copy of its block's cells, and
/// whatever differs from them, in just the places that the group sees, spoils the answer. So does
/// seeing a sliding part that nobody holds: it could be another's by now, though it seldom is.
class hashed_pages {
public:
  struct run_tables {
    std::vector<block_id> entries;
    std::vector<int> origins;
  };

  using part_test = std::function<bool(block_id)>;

  hashed_pages(const page_table& table, const layer_groups& groups, int pages, int block_tokens,
               part_test is_held)
      : table_(table),
        groups_(groups),
        block_tokens_(block_tokens),
        is_held_(std::move(is_held)),
        paged_(table, groups, block_tokens),
        cells_(static_cast<std::size_t>(pages) * block_tokens) {}

  const batch& translate(const batch& step) { return paged_.of(step); }

  void spoil() { std::ranges::fill(cells_, 1); }

  void copy(block_copy pages) {
    std::copy_n(&cell(pages.from, 0), block_tokens_, &cell(pages.to, 0));
  }

  /// Stores the cells of the positions from `first` to before `end`, which `cells_of` gives by
  /// block. Sums how all that those positions see differs from it.
  template <class CellsOf>
  std::uint64_t attend(const run_tables& run, std::span<const block_id> blocks,
                       const window_view& window, int first, int end, CellsOf cells_of) {
    std::uint64_t damage = 0;
    const auto visit = [&](int group, int from, int to, auto action) {
      while (from < to) {
        const int index = from / block_tokens_;
        damage += group >= groups_.full && !is_held_(blocks[index]) ? 1 : 0;
        const auto wanted = cells_of(blocks[index]).subspan(from % block_tokens_);
        const int count = std::min(to - from, static_cast<int>(wanted.size()));
        std::uint64_t* own = &cell(run.entries.at(run.origins[group] + index), from);
        for (const std::uint64_t one : wanted.first(count)) {
          action(*own++, one + group);
        }
        from += count;
      }
    };
    const auto store = [](std::uint64_t& own, std::uint64_t wanted) { own = wanted; };
    const auto see = [&](std::uint64_t own, std::uint64_t wanted) { damage += own ^ wanted; };
    for (int group = 0; group < groups_.count(); ++group) {
      visit(group, window.place(first), window.place(end), store);
    }
    for (int group = 0; group < groups_.count(); ++group) {
      const int reach = group < groups_.full ? 0 : groups_.reach;
      visit(group, window.first_kept(first, reach), window.keep, see);
      visit(group, window.first_recent(first, reach), window.place(end), see);
    }
    return damage;
  }

  std::uint64_t damage_of(block_id block, std::span<const std::uint64_t> cells) {
    std::uint64_t damage = 0;
    for_each_cell(block, [&](std::uint64_t own, int group, int place) {
      damage += own ^ (cells[place] + group);
    });
    return damage;
  }

  void write(block_id block, std::span<const std::uint64_t> cells) {
    for_each_cell(block,
                  [&](std::uint64_t& own, int group, int place) { own = cells[place] + group; });
  }

private:
  std::uint64_t& cell(block_id page, int place) {
    return cells_.at(static_cast<std::size_t>(page) * block_tokens_ + place % block_tokens_);
  }

  template <class Action>
  void for_each_cell(block_id block, Action action) {
    for (int group = 0; group < groups_.count(); ++group) {
      for (int place = 0; place < block_tokens_; ++place) {
        action(cell(table_.pages_of(block)[group], place), group, place);
      }
    }
  }

  const page_table& table_;
  layer_groups groups_;
  int block_tokens_;
  part_test is_held_;
  paged_batch paged_;
  std::vector<std::uint64_t> cells_;
};

}  // namespace troupe::test
