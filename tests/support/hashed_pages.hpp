#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/paged_batch.hpp"

namespace troupe::test {

/// The pages of a `hashing_model` whose layers slide. Each holds a copy of its block's cells, and
/// whatever differs from them, in just the places that the group sees, spoils the answer.
class hashed_pages {
public:
  struct run_tables {
    std::vector<block_id> entries;
    std::vector<int> origins;
  };

  hashed_pages(const page_table& table, const layer_groups& groups, int pages, int block_tokens)
      : table_(table),
        groups_(groups),
        block_tokens_(block_tokens),
        paged_(table, groups, block_tokens),
        cells_(static_cast<std::size_t>(pages) * block_tokens) {}

  const batch& translate(const batch& step) { return paged_.of(step); }

  void copy(block_copy pages) {
    std::copy_n(&cell(pages.from, 0), block_tokens_, &cell(pages.to, 0));
  }

  /// Stores the cells of the positions from `first` to before `end`, which `cell_at` gives by
  /// place. Sums how all that those positions see differs from it.
  template <class CellAt>
  std::uint64_t attend(const run_tables& run, const window_view& window, int first, int end,
                       CellAt cell_at) {
    const auto own = [&](int group, int place) -> std::uint64_t& {
      return cell(run.entries.at(run.origins[group] + place / block_tokens_), place);
    };
    for (int group = 0; group < groups_.count(); ++group) {
      for (int place = window.place(first); place < window.place(end); ++place) {
        own(group, place) = cell_at(place) + group;
      }
    }
    std::uint64_t damage = 0;
    for (int group = 0; group < groups_.count(); ++group) {
      const auto see = [&](int from, int to) {
        for (int place = from; place < to; ++place) {
          damage += own(group, place) ^ (cell_at(place) + group);
        }
      };
      const int reach = group < groups_.full ? 0 : groups_.reach;
      see(window.first_kept(first, reach), window.keep);
      see(window.first_recent(first, reach), window.place(end));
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
  paged_batch paged_;
  std::vector<std::uint64_t> cells_;
};

}  // namespace troupe::test
