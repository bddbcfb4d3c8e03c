#pragma once

#include <list>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "cache/block_pool.hpp"
#include "cache/cache_settings.hpp"
#include "cache/page_stock.hpp"
#include "cache/prefix_tree.hpp"

namespace troupe {

/// How much of a block a holder needs; see `layer_groups`. Without sliding layers they are alike.
enum class block_need { whole, bare };

/// Knows who holds each block and each sliding part, and which to give up next: a free one, then
/// the idle one that was used longest ago, then the last of the youngest paused sequence.
class block_ledger {
public:
  /// Without `shares_prefixes`, a block that nobody holds is freed instead of staying in the tree.
  explicit block_ledger(const cache_settings& settings);

  const layer_groups& groups() const { return pages_.groups(); }

  /// Has only whole blocks.
  const prefix_tree& tree() const { return tree_; }
  /// The block, whole or bare, that is full of `tokens`.
  std::optional<block_id> find_full(const block_name& parent,
                                    std::span<const token_id> tokens) const;

  int pinned_blocks() const { return pinned_blocks_; }
  int pinned_parts() const { return pinned_parts_; }
  int pinned_pages() const;
  /// So many more whole ones could be pinned.
  int available_blocks() const;
  bool can_pin(int blocks, int parts) const;

  bool is_pinned(block_id block) const { return holders_[block].is_pinned(); }
  bool is_part_pinned(block_id block) const { return holders_[block].is_part_pinned(); }
  bool is_whole(block_id block) const { return !groups().slides() || holders_[block].has_part; }

  /// One of the available blocks, with one user.
  block_id allocate(block_need need = block_need::whole);

  /// Drop a sequence's blocks from its last to its first, so that leaves are evicted first.
  void use(block_id block, block_need need = block_need::whole);
  void drop(block_id block, block_need need = block_need::whole);

  /// The user of a bare block that holds nothing yet needs it whole. A part must be available.
  void add_part(block_id block);
  /// A user of the whole block needs it only bare from now on.
  void leave_part(block_id block);

  /// A transfer pins a whole block too, but does not count as a use.
  void begin_transfer(block_id block);
  void end_transfer(block_id block);

  /// Counts as a use that has just ended.
  void touch(block_id block);

  /// Puts a block that is in use into the tree, and gives the one that holds the tokens there. A
  /// whole block takes the place of a bare one.
  block_id publish(const block_name& parent, std::span<const token_id> tokens, block_id block);

  /// Keeps the blocks, and their parts from `first_whole` on, while there are others to give up.
  void keep_for(sequence_id paused, std::span<const block_id> blocks, int first_whole);
  void stop_keeping_for(sequence_id paused);
  bool keeps_for(sequence_id paused) const { return paused_.contains(paused); }

  /// Empties the trees, and keeps nothing for paused sequences. Users and transfers stay.
  void forget_contents();

  /// Whether every block and page is free or idle, as it must be when no sequence is left.
  bool is_at_rest() const;

private:
  /// A block, or only its part.
  struct idle_entry {
    block_id block = 0;
    bool is_part = false;
  };
  using idle_place = std::optional<std::list<idle_entry>::iterator>;

  struct kept_block {
    block_id block = 0;
    bool has_part = false;
  };

  struct holders {
    int users = 0;
    int transfers = 0;
    int keepers = 0;
    int part_users = 0;
    int part_keepers = 0;
    bool has_part = false;
    idle_place idleness;
    idle_place part_idleness;

    bool is_pinned() const { return users + transfers > 0; }
    bool is_part_pinned() const { return has_part && part_users + transfers > 0; }
  };

  bool needs_part(block_need need) const { return need == block_need::whole && groups().slides(); }
  void pin(block_id block, int holders::* count, int change);
  void stop_keeping(kept_block kept);
  void begin_idleness(idle_place& place, idle_entry entry);
  void end_idleness(idle_place& place);
  void settle(block_id block);
  void settle_part(block_id block);
  void unlist(block_id block);
  void make_room(int blocks, int parts);
  bool evict_idle();
  void trim_paused();

  block_pool pool_;
  page_stock pages_;
  prefix_tree tree_;
  prefix_tree bare_tree_;  ///< Full blocks that have lost their parts, and that `tree_` lacks.
  int blocks_;
  int block_tokens_;
  bool retains_;
  std::vector<holders> holders_;  ///< By block, as far as the pool has been used.
  int pinned_blocks_ = 0;
  int pinned_parts_ = 0;
  std::list<idle_entry> idle_;  ///< From the least recently used.
  std::map<sequence_id, std::vector<kept_block>> paused_;
};

}  // namespace troupe
