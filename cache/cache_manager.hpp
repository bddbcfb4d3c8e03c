#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cache/block_ledger.hpp"
#include "cache/block_loan.hpp"
#include "cache/cache_order.hpp"
#include "cache/context_table.hpp"
#include "cache/named_tokens.hpp"
#include "cache/transfer.hpp"
#include "cache/whole_range.hpp"
#include "cache/window_claims.hpp"

namespace troupe {

struct cache_effects {
  transfer_orders transfers;
  cache_news news;
  context_reply reply;  ///< To a `context_command`.
};

/// Gives each sequence its blocks, filled with whatever has been computed before.
class cache_manager {
public:
  explicit cache_manager(cache_settings settings);
  cache_manager(const cache_manager&) = delete;
  cache_manager& operator=(const cache_manager&) = delete;

  cache_effects carry_out(const cache_order& order);
  cache_effects finish_transfers(const transfer_report& report);
  cache_effects command(context_command wish);
  block_loan lend(const loan_request& request);

  /// Contexts expire by this clock, and count their lives from it.
  cache_effects advance_clock(time_point now);

  const context_table& contexts() const { return contexts_; }

  // What only the prefix tree or a paused sequence holds does not count.
  int used_blocks() const { return ledger_.pinned_blocks(); }
  int used_parts() const { return ledger_.pinned_parts(); }
  int used_pages() const { return ledger_.pinned_pages(); }
  bool uses_part_of(block_id block) const { return ledger_.is_part_pinned(block); }

  /// Whether nothing is held, as it must be when no sequence, transfer or context is left.
  bool is_at_rest() const;

private:
  struct claim {
    named_tokens text;
    int reusable_length = 0;  ///< The tokens after these have to be computed, for their logits.
    std::string context;
    bool uses_tiers = false;
    std::vector<block_id> blocks;
    whole_range whole;
    bool stays_whole = false;  ///< For a context, as long as one could have all its blocks.
    int sealed_length = 0;
    std::optional<block_id> copy_source;
    std::string salt;  ///< For the prefill server.
    /// It goes to the prefill server if it lacks this many tokens. It is 0 once it is ready.
    int least_split_tokens = 0;
    int loaded_tokens = 0;
    int split_tokens = 0;
    int priority = 0;

    bool fills_quota(int context_blocks) const {
      return stays_whole && whole.end >= context_blocks;
    }
  };

  enum class load_source { tiers, prefill_server };

  struct open_load {
    std::optional<sequence_id> owner;  ///< Absent once its claim is gone.
    std::vector<block_id> blocks;
    load_source source = load_source::tiers;
  };

  // These three say whether there was room.
  bool grow(sequence_id sequence);
  void grow_ahead(const claim_reach& wish);
  bool reach(const claim_reach& wanted);
  bool admit(const claim_request& request);

  cache_scope scope_of(sequence_id sequence, cache_scope asked) const;
  claim match(const claim_request& request) const;
  prefix_tree::match find_beginning(const claim& held) const;
  std::optional<claim_deferral> find_leader(sequence_id sequence, const claim& wanted) const;
  int first_whole_block(const claim& held, int length) const;
  int usual_whole_end(const claim& held) const;
  int writable_length(const claim& held) const;
  bool has_room_for(const claim& wanted) const;
  void grant(sequence_id sequence, claim wanted);
  void announce_ready(sequence_id sequence, claim& held);

  // In cache_manager_loads.cpp.
  bool is_worth_loading(const claim& wanted, int found_tokens) const;
  int least_split_tokens(const claim_request& request) const;
  bool is_worth_splitting(const claim& wanted, int found_tokens) const;
  int reusable_blocks(const claim& wanted) const;
  int loadable_tokens(const claim& wanted) const;
  void begin_round(sequence_id sequence, claim& held, load_source source);
  void finish_load(const load_result& result);
  void abandon_load(sequence_id sequence);

  void seal(const seal_notice& notice);
  void publish(sequence_id sequence, claim& held, int length, bool is_new);
  void save(const named_block& block);
  void commit(context_commit order);
  std::vector<block_id> republish(const claim& held);
  void bequeath(const claim_bequest& bequest);
  void release(const claim_release& leaving);
  void lose_kv();
  void drop_copy_source(claim& held);
  void withdraw_promise(sequence_id sequence, const block_name& name);

  void refuse(sequence_id sequence);
  cache_effects take_effects() { return std::exchange(effects_, {}); }

  cache_settings settings_;
  block_ledger ledger_{settings_};
  context_table contexts_{ledger_, settings_};
  window_claims windows_{contexts_, settings_.block_tokens};
  std::map<sequence_id, claim> claims_;
  std::map<block_name, sequence_id> promises_;  ///< Who is about to compute each block.
  std::map<std::uint64_t, open_load> loads_;    ///< By ticket.
  std::map<sequence_id, load_source> rounds_awaiting_room_;
  std::uint64_t last_ticket_ = 0;
  int open_saves_ = 0;  ///< Lent blocks count too.
  bool owes_news_of_room_ = false;
  cache_effects effects_;
};

}  // namespace troupe
