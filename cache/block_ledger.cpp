#include "cache/block_ledger.hpp"

#include <algorithm>

#include "base/assert.hpp"

namespace troupe {

block_ledger::block_ledger(const cache_settings& settings)
    : pool_(settings.blocks),
      pages_(settings),
      blocks_(settings.blocks),
      block_tokens_(settings.block_tokens),
      retains_(settings.shares_prefixes) {
  TROUPE_ASSERT(settings.groups.slides() == (settings.page_table != nullptr));
}

std::optional<block_id> block_ledger::find_full(const block_name& parent,
                                                std::span<const token_id> tokens) const {
  for (const prefix_tree* each : {&tree_, &bare_tree_}) {
    if (const auto found = each->find(parent, tokens); found.tokens == block_tokens_) {
      return found.block;
    }
  }
  return std::nullopt;
}

int block_ledger::pinned_pages() const {
  return static_cast<int>(groups().pages_for(pinned_blocks_, pinned_parts_));
}

int block_ledger::available_blocks() const {
  return std::min(blocks_ - pinned_blocks_,
                  pages_.whole_blocks_beside(pinned_blocks_, pinned_parts_));
}

bool block_ledger::can_pin(int blocks, int parts) const {
  return pinned_blocks_ + blocks <= blocks_ &&
         pages_.holds(pinned_blocks_ + blocks, pinned_parts_ + parts);
}

block_id block_ledger::allocate(block_need need) {
  make_room(1, 0);
  const block_id block = pool_.lease();
  pages_.give_full_pages(block);
  holders_.resize(std::max<std::size_t>(holders_.size(), block + 1));
  use(block, block_need::bare);
  if (needs_part(need)) {
    add_part(block);
  }
  return block;
}

void block_ledger::use(block_id block, block_need need) {
  end_idleness(holders_[block].idleness);
  pin(block, &holders::users, 1);
  if (needs_part(need)) {
    TROUPE_ASSERT(is_whole(block));
    end_idleness(holders_[block].part_idleness);
    pin(block, &holders::part_users, 1);
  }
}

void block_ledger::drop(block_id block, block_need need) {
  if (needs_part(need)) {
    pin(block, &holders::part_users, -1);
  }
  pin(block, &holders::users, -1);
  settle(block);
}

void block_ledger::add_part(block_id block) {
  TROUPE_ASSERT(!is_whole(block) && !bare_tree_.contains(block));
  make_room(0, 1);
  pages_.give_sliding_part(block);
  holders_[block].has_part = true;
  pin(block, &holders::part_users, 1);
}

void block_ledger::leave_part(block_id block) {
  pin(block, &holders::part_users, -1);
  settle_part(block);
}

void block_ledger::begin_transfer(block_id block) {
  TROUPE_ASSERT(is_whole(block));
  pin(block, &holders::transfers, 1);
}

void block_ledger::end_transfer(block_id block) {
  pin(block, &holders::transfers, -1);
  settle(block);
}

void block_ledger::touch(block_id block) {
  const holders& held = holders_[block];
  if (!held.idleness) {
    return;
  }
  for (const idle_place& place : {held.part_idleness, held.idleness}) {
    if (place) {
      idle_.splice(idle_.end(), idle_, *place);
    }
  }
}

block_id block_ledger::publish(const block_name& parent, std::span<const token_id> tokens,
                               block_id block) {
  TROUPE_ASSERT(holders_[block].users > 0);
  const auto twin = groups().slides() ? find_full(parent, tokens) : std::nullopt;
  if (!is_whole(block)) {
    return twin ? *twin : bare_tree_.insert(parent, tokens, block).holder;
  }
  if (twin && !is_whole(*twin)) {
    unlist(*twin);
  }
  const auto [holder, displaced] = tree_.insert(parent, tokens, block);
  if (displaced) {
    settle(*displaced);
  }
  return holder;
}

void block_ledger::keep_for(sequence_id paused, std::span<const block_id> blocks, int first_whole) {
  if (blocks.empty()) {
    return;
  }
  const auto [entry, is_new] = paused_.try_emplace(paused);
  TROUPE_ASSERT(is_new);
  for (int index = 0; const block_id block : blocks) {
    holders& held = holders_[block];
    end_idleness(held.idleness);
    ++held.keepers;
    const bool has_part = index++ >= first_whole && held.has_part;
    if (has_part) {
      end_idleness(held.part_idleness);
      ++held.part_keepers;
    }
    entry->second.push_back({block, has_part});
  }
}

void block_ledger::stop_keeping_for(sequence_id paused) {
  if (const auto kept = paused_.extract(paused)) {
    std::for_each(kept.mapped().rbegin(), kept.mapped().rend(),
                  [&](kept_block one) { stop_keeping(one); });
  }
}

void block_ledger::forget_contents() {
  while (!paused_.empty()) {
    stop_keeping_for(paused_.begin()->first);
  }
  for (block_id block = 0; block < std::ssize(holders_); ++block) {
    if (tree_.contains(block) || bare_tree_.contains(block)) {
      unlist(block);
    }
  }
}

bool block_ledger::is_at_rest() const {
  const auto parts = static_cast<int>(std::ranges::count_if(idle_, &idle_entry::is_part));
  const int blocks = static_cast<int>(idle_.size()) - parts;
  return pool_.free_blocks() + blocks == blocks_ && pages_.is_all_free_but(blocks, parts);
}

void block_ledger::pin(block_id block, int holders::* count, int change) {
  holders& held = holders_[block];
  pinned_blocks_ -= static_cast<int>(held.is_pinned());
  pinned_parts_ -= static_cast<int>(held.is_part_pinned());
  held.*count += change;
  TROUPE_ASSERT(held.*count >= 0);
  pinned_blocks_ += static_cast<int>(held.is_pinned());
  pinned_parts_ += static_cast<int>(held.is_part_pinned());
}

void block_ledger::stop_keeping(kept_block kept) {
  --holders_[kept.block].keepers;
  holders_[kept.block].part_keepers -= static_cast<int>(kept.has_part);
  settle(kept.block);
}

void block_ledger::begin_idleness(idle_place& place, idle_entry entry) {
  if (!place) {
    place = idle_.insert(idle_.end(), entry);
  }
}

void block_ledger::end_idleness(idle_place& place) {
  if (const auto ended = std::exchange(place, std::nullopt)) {
    idle_.erase(*ended);
  }
}

/// Makes a block that has lost a holder, or its place in the tree, idle or free if it is due to be.
void block_ledger::settle(block_id block) {
  holders& held = holders_[block];
  const bool is_held = held.users + held.keepers > 0;
  if (!is_held && !retains_) {
    tree_.remove(block);
    bare_tree_.remove(block);
  }
  settle_part(block);
  if (is_held) {
    return;
  }
  if (tree_.contains(block) || bare_tree_.contains(block)) {
    begin_idleness(held.idleness, {block});
    return;
  }
  end_idleness(held.idleness);
  if (held.transfers == 0) {
    pages_.free_full_pages(block);
    pool_.release(block);
  }
}

void block_ledger::settle_part(block_id block) {
  holders& held = holders_[block];
  if (!held.has_part || held.part_users + held.part_keepers > 0) {
    return;
  }
  if (tree_.contains(block)) {
    begin_idleness(held.part_idleness, {block, /*is_part=*/true});
    return;
  }
  end_idleness(held.part_idleness);
  if (held.transfers == 0) {
    pages_.free_sliding_part(block);
    held.has_part = false;
  }
}

void block_ledger::unlist(block_id block) {
  tree_.remove(block);
  bare_tree_.remove(block);
  settle(block);
}

void block_ledger::make_room(int blocks, int parts) {
  TROUPE_ASSERT(can_pin(blocks, parts));
  while (pool_.free_blocks() < blocks || !pages_.has_free(blocks, parts)) {
    if (!evict_idle()) {
      trim_paused();
    }
  }
}

bool block_ledger::evict_idle() {
  const auto oldest = std::ranges::find_if(
      idle_, [&](idle_entry one) { return holders_[one.block].transfers == 0; });
  if (oldest == idle_.end()) {
    return false;
  }
  const auto [block, is_part] = *oldest;
  // A bare block only leads to later ones, so it is of no use unless it is full.
  if (is_part && tree_.tokens_in(block) == block_tokens_) {
    tree_.hand_over(block, bare_tree_);
    settle_part(block);
  } else {
    unlist(block);
  }
  return true;
}

void block_ledger::trim_paused() {
  TROUPE_ASSERT(!paused_.empty());
  const auto youngest = std::prev(paused_.end());
  const kept_block last = youngest->second.back();
  youngest->second.pop_back();
  if (youngest->second.empty()) {
    paused_.erase(youngest);
  }
  stop_keeping(last);
}

}  // namespace troupe
