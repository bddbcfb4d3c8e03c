#include "base/paged_batch.hpp"

#include <algorithm>

namespace troupe {
namespace {

int first_place_seen(const batch_run& run, int reach) {
  const int kept = run.window.first_kept(run.first_position, reach);
  return kept < run.window.keep ? kept : run.window.first_recent(run.first_position, reach);
}

}  // namespace

const batch& paged_batch::of(const batch& step) {
  paged_ = step;
  paged_.copies.clear();
  const std::size_t groups = groups_.count();
  for (const auto [from, to] : step.copies) {
    for (std::size_t group = 0; group < groups; ++group) {
      paged_.copies.push_back({table_.pages_of(from)[group], table_.pages_of(to)[group]});
    }
  }
  entries_.clear();
  origins_.clear();
  ends_.clear();
  for (const batch_run& run : step.runs) {
    add_tables(run);
  }
  for (std::size_t index = 0, first = 0; index < ends_.size(); first = ends_[index++]) {
    paged_.runs[index].blocks = std::span(entries_).subspan(first, ends_[index] - first);
    paged_.runs[index].origins = std::span(origins_).subspan(index * groups, groups);
  }
  return paged_;
}

/// What lies behind the window is not looked at, so a sliding table begins within the one before.
void paged_batch::add_tables(const batch_run& run) {
  const auto blocks = run.blocks.first(divide_up(run.end_place(), block_tokens_));
  const int first_seen = first_place_seen(run, groups_.reach) / block_tokens_;
  const std::size_t start = entries_.size();
  if (groups_.full == 0) {
    entries_.resize(start + first_seen, table_.pages_of(blocks[first_seen]).front());
  }
  for (int group = 0; group < groups_.count(); ++group) {
    const int first = group < groups_.full ? 0 : first_seen;
    origins_.push_back(static_cast<int>(entries_.size() - start) - first);
    for (const block_id block : blocks.subspan(first)) {
      entries_.push_back(table_.pages_of(block)[group]);
    }
  }
  ends_.push_back(entries_.size());
}

std::size_t paged_batch::most_entries(const layer_groups& groups, int runs, int rows, int length,
                                      int block_tokens) {
  const auto entries_of_group = [&](int seen_tokens) {
    const std::size_t per_run = divide_up(seen_tokens, block_tokens) + window_padding_blocks;
    return runs * (per_run + (groups.slides() ? 3 : 0)) + rows / block_tokens;
  };
  const int long_tables = std::max(groups.full, 1);
  return long_tables * entries_of_group(length) +
         (groups.count() - long_tables) * entries_of_group(groups.reach);
}

}  // namespace troupe
