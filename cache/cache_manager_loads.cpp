// How the cache manager fills a claim from the tiers and from the prefill server. They deliver
// whole blocks, so where layers slide, a long prompt comes in rounds, between which its window
// moves on.

#include <algorithm>
#include <utility>

#include "cache/cache_manager.hpp"

namespace troupe {
namespace {

/// Waiting for a tier can cost a step. Fewer tokens are not worth that.
constexpr int least_loaded_tokens = 8;

}  // namespace

bool cache_manager::is_worth_loading(const claim& wanted, int found_tokens) const {
  return wanted.uses_tiers && loadable_tokens(wanted) - found_tokens >= least_loaded_tokens;
}

int cache_manager::least_split_tokens(const claim_request& request) const {
  // The wire format has no place for an adapter.
  if (request.split == split_choice::never || settings_.least_split_tokens == 0 ||
      !request.scope.adapter.empty()) {
    return 0;
  }
  // The other server may have to compute all that is cached here before it can send anything.
  const int fair_share = static_cast<int>(request.tokens.size()) / 4;
  return request.split == split_choice::always ? 1
                                               : std::max(settings_.least_split_tokens, fair_share);
}

bool cache_manager::is_worth_splitting(const claim& wanted, int found_tokens) const {
  return wanted.least_split_tokens > 0 && loadable_tokens(wanted) > found_tokens &&
         wanted.text.size() - wanted.sealed_length - found_tokens >= wanted.least_split_tokens;
}

/// The full ones that are worth loading or waiting for. The last may serve all but one token.
int cache_manager::reusable_blocks(const claim& wanted) const {
  return (wanted.reusable_length + 1) / settings_.block_tokens;
}

int cache_manager::loadable_tokens(const claim& wanted) const {
  return std::min(reusable_blocks(wanted) * settings_.block_tokens, wanted.reusable_length) -
         wanted.sealed_length;
}

void cache_manager::begin_round(sequence_id sequence, claim& held, load_source source) {
  if (source == load_source::prefill_server) {
    held.least_split_tokens = 1;  // It stays with that server, however little is left.
  }
  // Saves may still hold the parts that the last round has left behind.
  if (!held.whole.extend_to(usual_whole_end(held), held.blocks, ledger_) && open_saves_ > 0) {
    rounds_awaiting_room_.emplace(sequence, source);
    return;
  }
  // Long rounds are faster, but the running sequences need room too.
  held.whole.extend_to(
      std::min(reusable_blocks(held), held.whole.end + ledger_.available_blocks() / 2), held.blocks,
      ledger_);
  const int first = held.sealed_length / settings_.block_tokens;
  const int end = std::min(reusable_blocks(held), held.whole.end);
  if (first == end) {
    announce_ready(sequence, held);
    return;
  }
  load_order order{.ticket = ++last_ticket_};
  open_load& load = loads_[order.ticket] = {.owner = sequence, .source = source};
  for (int index = first; index < end; ++index) {
    order.blocks.push_back({held.blocks[index], held.text.name_of(index)});
    ledger_.begin_transfer(load.blocks.emplace_back(held.blocks[index]));
  }
  if (source == load_source::tiers) {
    effects_.transfers.loads.push_back(std::move(order));
    return;
  }
  const auto tokens = held.text.all().first(end * settings_.block_tokens);
  // The other server knows an owner only by the salt, and so has other names for its blocks.
  const named_tokens on_wire(settings_, {held.salt}, tokens);
  for (int index = first; index < end; ++index) {
    order.blocks[index - first].name = on_wire.name_of(index);
  }
  effects_.transfers.prefills.push_back({.load = std::move(order),
                                         .salt = held.salt,
                                         .tokens = {tokens.begin(), tokens.end()},
                                         .first_block = first});
}

void cache_manager::finish_load(const load_result& result) {
  const open_load load = std::move(loads_.extract(result.ticket).mapped());
  for (const block_id block : load.blocks) {
    ledger_.end_transfer(block);
  }
  if (!load.owner) {
    return;
  }
  claim& held = claims_.at(*load.owner);
  const bool is_prefill = load.source == load_source::prefill_server;
  const int tokens = std::min(result.filled_blocks * settings_.block_tokens, loadable_tokens(held));
  publish(*load.owner, held, held.sealed_length + tokens, is_prefill);
  (is_prefill ? held.split_tokens : held.loaded_tokens) += tokens;
  if (result.filled_blocks == std::ssize(load.blocks) && loadable_tokens(held) > 0) {
    begin_round(*load.owner, held, load.source);
  } else if (!is_prefill && is_worth_splitting(held, find_beginning(held).tokens)) {
    begin_round(*load.owner, held, load_source::prefill_server);
  } else {
    announce_ready(*load.owner, held);
  }
}

void cache_manager::abandon_load(sequence_id sequence) {
  rounds_awaiting_room_.erase(sequence);
  for (auto& [ticket, load] : loads_) {
    if (load.owner == sequence) {
      load.owner.reset();
      effects_.transfers.cancelled_loads.push_back(ticket);
    }
  }
}

}  // namespace troupe
