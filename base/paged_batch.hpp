#pragma once

#include <vector>

#include "base/batch.hpp"
#include "base/layer_groups.hpp"
#include "base/page_table.hpp"

namespace troupe {

/// Turns a batch that names blocks into one that names pages, with a table for each group.
class paged_batch {
public:
  paged_batch(const page_table& table, const layer_groups& groups, int block_tokens)
      : table_(table), groups_(groups), block_tokens_(block_tokens) {}

  /// Valid until the next call, and as long as what `step` refers to.
  const batch& of(const batch& step);

  /// The most entries that the tables of `runs` have together, with their origins.
  static std::size_t most_entries(const layer_groups& groups, int runs, int rows, int length,
                                  int block_tokens);

private:
  void add_tables(const batch_run& run);

  const page_table& table_;
  layer_groups groups_;
  int block_tokens_;
  // Members so that their memory is reused.
  batch paged_;
  std::vector<block_id> entries_;
  std::vector<int> origins_;
  std::vector<std::size_t> ends_;  ///< Of each run's entries.
};

}  // namespace troupe
