#pragma once

#include <map>
#include <optional>
#include <set>

#include "cache/block_ledger.hpp"
#include "cache/cache_settings.hpp"
#include "cache/context_command.hpp"

namespace troupe {

/// The contexts. Each pins a path in the prefix tree, which requests find as they find any other.
/// Only a window's blocks stay out of the tree. All are whole, since a rewind or an export may need
/// any of them.
class context_table {
public:
  static constexpr std::size_t max_contexts = 4096;
  static constexpr std::size_t max_content_bytes = std::size_t{256} << 20;

  context_table(block_ledger& ledger, const cache_settings& settings)
      : ledger_(ledger), settings_(settings) {}

  /// Removes the contexts that have expired. The other calls take place at this time.
  void advance_clock(time_point now);
  bool can_expire() const { return !expiries_.empty(); }

  // What fails changes nothing.
  context_reply carry_out(context_command command);
  /// With whatever the tree has of its tokens.
  commit_result commit(const context_commit& order);
  commit_result commit(const context_commit& order, context_snapshot state);

  /// A longer block may have displaced the context's last, and been evicted since.
  void restore_last_block(const std::string& id);

  /// Contexts keep their tokens, which the next request on each computes again.
  void lose_kv();
  /// Whether it has lost some that `refill` could find. A window gets its own by an append.
  bool lacks_kv(const std::string& id) const;
  /// Gives such a context what the tree has of it, if the quota allows. That is no change to it.
  void refill(const std::string& id);

  bool contains(const std::string& id) const { return contexts_.contains(id); }
  bool is_full() const { return contexts_.size() == max_contexts; }
  int pinned_blocks() const { return static_cast<int>(pins_.size()); }

  // For `window_claims`. Those that say nothing else throw `error`.

  const context_snapshot& unchanged(const std::string& id, std::uint64_t revision);
  /// A window that could not go on once it is full is refused from the start.
  void check_window(const token_window& window) const;
  bool has_quota_for(int new_blocks) const;
  void check_quota_for(int new_blocks) const { check_quota(pins_.size() + new_blocks); }
  /// Gives the hold, and its blocks: those of a context, and then the new ones.
  std::pair<std::uint64_t, std::vector<block_id>> hold_with_new(std::span<const block_id> known,
                                                                int count);
  void let_go(std::uint64_t hold);

private:
  struct context {
    context_snapshot state;
    std::optional<time_point> expiry;
  };

  void run(context_command& command, context_reply& reply);
  context_snapshot with_known_kv(context_snapshot state) const;
  context& find(const std::string& id);
  context_info describe(const std::string& id) const;
  void check_id_is_free(const std::string& id) const;
  context_info add(const context_label& label, context_snapshot state);
  void rewind(context& one, int tokens);
  void remove(const std::string& id);
  std::uint64_t add_hold(std::vector<block_id> blocks);
  context_info adopt(context_command& command);
  void publish(const context_snapshot& state, int first_block);
  void replace(context_snapshot& state, context_snapshot next);
  void drop_blocks(const context_snapshot& state);
  void count_pins(const context_snapshot& state, int change);
  void check_quota(std::size_t blocks) const;
  error over_quota(std::size_t blocks) const;

  block_ledger& ledger_;
  const cache_settings& settings_;
  std::map<std::string, context> contexts_;
  std::set<std::pair<time_point, std::string>> expiries_;
  std::map<std::uint64_t, context_snapshot> holds_;  ///< They have only blocks.
  std::map<block_id, int> pins_;  ///< How many contexts and holds have each block.
  std::size_t content_bytes_ = 0;
  std::uint64_t last_number_ = 0;  ///< For revisions, holds and private names.
  std::uint64_t last_loss_ = 0;    ///< One of those numbers.
  time_point now_;
};

}  // namespace troupe
