#include "cache/cache_manager.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/assert.hpp"
#include "cache/prefill/wire.hpp"

namespace troupe {
namespace {

/// Waiting for another sequence can cost a step. Fewer tokens are not worth that.
constexpr int least_awaited_tokens = 32;

}  // namespace

cache_manager::cache_manager(cache_settings settings) : settings_(std::move(settings)) {}

cache_effects cache_manager::carry_out(const cache_order& order) {
  for (const seal_notice& notice : order.seals) {
    seal(notice);
  }
  for (const context_commit& kept : order.commits) {
    commit(kept);
  }
  for (const claim_bequest& bequest : order.bequests) {
    bequeath(bequest);
  }
  for (const claim_release& leaving : order.releases) {
    release(leaving);
  }
  if (order.loses_kv) {
    lose_kv();
  }
  effects_.news.is_answer = order.asks();
  const auto can_grow = [&](sequence_id sequence) { return grow(sequence); };
  const auto can_reach = [&](const claim_reach& wanted) { return reach(wanted); };
  const auto can_start = [&](const claim_request& request) { return admit(request); };
  if (const auto full = std::ranges::find_if_not(order.growth, can_grow);
      full != order.growth.end()) {
    refuse(*full);
  } else if (const auto stuck = std::ranges::find_if_not(order.reaches, can_reach);
             stuck != order.reaches.end()) {
    refuse(stuck->sequence);
  } else if (const auto left = std::ranges::find_if_not(order.claims, can_start);
             left != order.claims.end()) {
    refuse(left->sequence);
  } else {
    std::ranges::for_each(order.wishes, [&](const claim_reach& wish) { grow_ahead(wish); });
  }
  return take_effects();
}

cache_effects cache_manager::finish_transfers(const transfer_report& report) {
  for (const load_result& result : report.loads) {
    finish_load(result);
  }
  for (const block_id block : report.saved) {
    ledger_.end_transfer(block);
    --open_saves_;
  }
  for (const named_block& lacking : report.missing) {
    if (ledger_.tree().has_name(lacking.block, lacking.name)) {
      save(lacking);
    }
  }
  for (const auto& [sequence, source] : std::exchange(rounds_awaiting_room_, {})) {
    begin_round(sequence, claims_.at(sequence), source);
  }
  effects_.news.has_more_room = std::exchange(owes_news_of_room_, false);
  return take_effects();
}

cache_effects cache_manager::command(context_command wish) {
  const int used = used_pages();
  effects_.reply = contexts_.carry_out(std::move(wish));
  effects_.news.has_more_room = used_pages() < used;
  return take_effects();
}

block_loan cache_manager::lend(const loan_request& request) {
  block_loan loan;
  block_name parent = request.parent;
  for (std::span rest(request.tokens); std::ssize(rest) >= settings_.block_tokens;
       rest = rest.subspan(settings_.block_tokens)) {
    const auto tokens = rest.first(settings_.block_tokens);
    const prefix_tree::match found = ledger_.tree().find(parent, tokens);
    parent = child_name(parent, tokens);
    if (found.tokens < settings_.block_tokens) {
      loan.is_next_promised = promises_.contains(parent);
      break;
    }
    ledger_.begin_transfer(loan.blocks.emplace_back(found.block));
    ++open_saves_;
  }
  return loan;
}

cache_effects cache_manager::advance_clock(time_point now) {
  const int used = used_pages();
  contexts_.advance_clock(now);
  effects_.news.has_more_room = used_pages() < used;
  return take_effects();
}

bool cache_manager::is_at_rest() const {
  return claims_.empty() && windows_.empty() && promises_.empty() && used_blocks() == 0 &&
         ledger_.is_at_rest();
}

bool cache_manager::grow(sequence_id sequence) {
  claim& held = claims_.at(sequence);
  TROUPE_ASSERT(held.whole.end == std::ssize(held.blocks));
  if (held.fills_quota(settings_.context_blocks)) {
    held.stays_whole = false;
    held.whole.leave_before(first_whole_block(held, held.sealed_length), held.blocks, ledger_);
  }
  if (ledger_.available_blocks() == 0) {
    return false;
  }
  const block_id block = held.blocks.emplace_back(ledger_.allocate());
  ++held.whole.end;
  effects_.news.grants.push_back({sequence, {block}});
  return true;
}

/// It leaves a block for each claim, and a future context within its quota.
void cache_manager::grow_ahead(const claim_reach& wish) {
  const claim& held = claims_.at(wish.sequence);
  while (std::ssize(held.blocks) * settings_.block_tokens < wish.length &&
         held.whole.end == std::ssize(held.blocks) && !held.fills_quota(settings_.context_blocks) &&
         ledger_.available_blocks() > std::ssize(claims_)) {
    grow(wish.sequence);
  }
}

bool cache_manager::reach(const claim_reach& wanted) {
  claim& held = claims_.at(wanted.sequence);
  const int end = divide_up(wanted.length, settings_.block_tokens);
  if (!ledger_.can_pin(0, end - held.whole.end)) {
    return false;
  }
  held.whole.extend_to(end, held.blocks, ledger_);
  effects_.news.reaches.push_back({wanted.sequence, writable_length(held)});
  return true;
}

bool cache_manager::admit(const claim_request& request) {
  if (request.window.shape.is_set()) {
    const int spare_blocks = ledger_.available_blocks() - static_cast<int>(claims_.size());
    return windows_.admit(request, spare_blocks, effects_.news);
  }
  claim wanted = match(request);
  if (const auto deferral = find_leader(request.sequence, wanted)) {
    effects_.news.deferrals.push_back(*deferral);
    return true;
  }
  if (!has_room_for(wanted)) {
    return false;
  }
  grant(request.sequence, std::move(wanted));
  return true;
}

cache_scope cache_manager::scope_of(sequence_id sequence, cache_scope asked) const {
  if (!settings_.shares_prefixes && asked.private_name.empty()) {
    asked.private_name =
        fmt::format("sequence {} {}", static_cast<std::uint64_t>(sequence.stream), sequence.choice);
  }
  return asked;
}

/// A claim on the full blocks that the tree has of the request, which does not hold them yet. They
/// end with the last one from which the sliding layers could go on.
cache_manager::claim cache_manager::match(const claim_request& request) const {
  const sequence_id first{request.sequence.stream, request.sequence.choice - request.sibling};
  const cache_scope scope = scope_of(first, request.scope);
  claim wanted{.text = {settings_, scope, request.tokens},
               .reusable_length = static_cast<int>(request.tokens.size()) - request.logit_rows,
               .context = request.context,
               .uses_tiers = settings_.has_tiers && scope.private_name.empty(),
               .stays_whole = (request.is_kept || contexts_.lacks_kv(request.context)) &&
                              std::ssize(request.tokens) <=
                                  std::int64_t{settings_.context_blocks} * settings_.block_tokens,
               .salt = salt_on_wire(scope),
               // Another server would compute other KV than a private scope may hold.
               .least_split_tokens = scope.private_name.empty() ? least_split_tokens(request) : 0,
               .priority = request.priority};
  const auto find = [&](int index) {
    return ledger_.find_full(wanted.text.parent_of(index),
                             wanted.text.tokens_of(index, wanted.reusable_length));
  };
  int whole_since = 0;
  for (int count = 0; const auto block = find(count);) {
    wanted.blocks.push_back(*block);
    const int length = ++count * settings_.block_tokens;
    whole_since = ledger_.is_whole(*block) ? whole_since : count;
    if (whole_since <= first_whole_block(wanted, length)) {
      wanted.sealed_length = length;
    }
  }
  wanted.blocks.resize(wanted.sealed_length / settings_.block_tokens);
  wanted.whole.first = first_whole_block(wanted, wanted.sealed_length);
  wanted.whole.end = usual_whole_end(wanted);
  return wanted;
}

/// The best that the tree has for the claim's first block that is not full.
prefix_tree::match cache_manager::find_beginning(const claim& held) const {
  const int index = held.sealed_length / settings_.block_tokens;
  const prefix_tree::match own = ledger_.tree().find(
      held.text.parent_of(index), held.text.tokens_of(index, held.reusable_length));
  const int unowned = std::min(held.text.unowned_tokens(), held.reusable_length);
  if (unowned / settings_.block_tokens != index || unowned % settings_.block_tokens <= own.tokens) {
    return own;
  }
  prefix_tree::match common =
      ledger_.tree().find(held.text.unowned_parent_of(index), held.text.tokens_of(index, unowned));
  common.held_tokens = 0;  // It is there for all, so it may be copied but not written on.
  return common.tokens > own.tokens ? common : own;
}

std::optional<claim_deferral> cache_manager::find_leader(sequence_id sequence,
                                                         const claim& wanted) const {
  claim_deferral deferral{.sequence = sequence};
  for (int index = static_cast<int>(wanted.blocks.size()); index < reusable_blocks(wanted);
       ++index) {
    const auto promise = promises_.find(wanted.text.name_of(index));
    // Waiting only for elders cannot go on for ever.
    if (promise == promises_.end() || sequence < promise->second) {
      break;
    }
    // One of a worse priority may get no share of the steps.
    const claim& leader = claims_.at(promise->second);
    if (leader.priority > wanted.priority) {
      break;
    }
    // The leader may be waiting for a server that waits for this very claim.
    if (wanted.least_split_tokens == 0 && is_worth_splitting(leader, 0)) {
      break;
    }
    deferral.leader = promise->second;
    deferral.length = (index + 1) * settings_.block_tokens;
  }
  const int found_tokens = wanted.sealed_length + find_beginning(wanted).tokens;
  if (deferral.length - found_tokens < least_awaited_tokens) {
    return std::nullopt;
  }
  return deferral;
}

int cache_manager::first_whole_block(const claim& held, int length) const {
  return held.stays_whole ? 0 : ledger_.groups().first_whole_block(length, settings_.block_tokens);
}

/// Far enough for any step, so a sequence needs no more parts than it starts with.
int cache_manager::usual_whole_end(const claim& held) const {
  const layer_groups& groups = ledger_.groups();
  const int blocks = divide_up(held.text.size(), settings_.block_tokens);
  if (held.stays_whole || !groups.slides()) {
    return blocks;
  }
  return std::min(blocks, held.whole.first + groups.most_whole_blocks(settings_.step_tokens,
                                                                      settings_.block_tokens));
}

int cache_manager::writable_length(const claim& held) const {
  return held.whole.end == std::ssize(held.blocks) ? INT_MAX
                                                   : held.whole.end * settings_.block_tokens;
}

bool cache_manager::has_room_for(const claim& wanted) const {
  // With no block to spare for each of the others, it would soon be preempted again.
  const int spare = static_cast<int>(claims_.size());
  int blocks = spare + divide_up(wanted.text.size(), settings_.block_tokens);
  int parts = spare + wanted.whole.end - wanted.whole.first;
  for (int index = 0; const block_id block : wanted.blocks) {
    blocks -= static_cast<int>(ledger_.is_pinned(block));
    parts -= static_cast<int>(index++ >= wanted.whole.first && ledger_.is_part_pinned(block));
  }
  return ledger_.can_pin(blocks, parts);
}

void cache_manager::grant(sequence_id sequence, claim wanted) {
  TROUPE_ASSERT(!claims_.contains(sequence));
  claim& held = claims_.emplace(sequence, std::move(wanted)).first->second;
  // One that scores its prompt promises nothing: it is slow, and may have to wait for its reader.
  const int promised = held.reusable_length + 1 == held.text.size() ? held.text.full_blocks() : 0;
  for (int index = static_cast<int>(held.blocks.size()); index < promised; ++index) {
    promises_.emplace(held.text.name_of(index), sequence);
  }
  const prefix_tree::match part = find_beginning(held);
  const bool loads = is_worth_loading(held, part.tokens);
  const bool splits = is_worth_splitting(held, part.tokens);
  // Writing on after all that a block holds harms nobody, so it takes no copy.
  if (!loads && !splits && part.tokens > 0 && part.tokens == part.held_tokens &&
      !ledger_.is_pinned(part.block)) {
    held.blocks.push_back(part.block);
    held.sealed_length += part.tokens;
  }
  for (int index = 0; const block_id block : held.blocks) {
    ledger_.use(block, held.whole.need_at(index++));
  }
  if (part.tokens > 0 && ledger_.tree().contains(part.block)) {
    ledger_.touch(part.block);
  }
  while (std::ssize(held.blocks) * settings_.block_tokens < held.text.size()) {
    held.blocks.push_back(
        ledger_.allocate(held.whole.need_at(static_cast<int>(held.blocks.size()))));
  }
  effects_.news.grants.push_back({sequence, held.blocks});
  if (loads || splits) {
    begin_round(sequence, held, loads ? load_source::tiers : load_source::prefill_server);
  } else {
    announce_ready(sequence, held);
  }
  // Only now, since without sharing it would free the block to copy from.
  ledger_.stop_keeping_for(sequence);
}

void cache_manager::announce_ready(sequence_id sequence, claim& held) {
  held.least_split_tokens = 0;
  held.whole.shorten_to(usual_whole_end(held), held.blocks, ledger_);
  const bool can_step = held.whole.extend_to(usual_whole_end(held), held.blocks, ledger_);
  claim_ready& ready = effects_.news.ready.emplace_back();
  ready = {.sequence = sequence,
           .cached_tokens = held.sealed_length,
           .loaded_tokens = held.loaded_tokens,
           .split_tokens = held.split_tokens,
           .writable_length = writable_length(held)};
  // The source of a copy is held until the first step, and could take the room that this lacks.
  if (held.sealed_length % settings_.block_tokens != 0 || !can_step) {
    return;
  }
  contexts_.restore_last_block(held.context);
  if (const prefix_tree::match part = find_beginning(held); part.tokens > 0) {
    ledger_.use(held.copy_source.emplace(part.block));
    ready.cached_tokens += part.tokens;
    ready.copies.push_back({part.block, held.blocks[held.sealed_length / settings_.block_tokens]});
  }
}

void cache_manager::seal(const seal_notice& notice) {
  if (windows_.contains(notice.sequence)) {
    windows_.seal(notice);
    return;
  }
  claim& held = claims_.at(notice.sequence);
  drop_copy_source(held);
  held.text.append(notice.new_tokens);
  publish(notice.sequence, held, notice.length, true);
}

/// Puts the claim's blocks into the tree as far as `length`. New ones go to the tiers too. The
/// parts that no later step will see are left behind.
void cache_manager::publish(sequence_id sequence, claim& held, int length, bool is_new) {
  const int first = std::exchange(held.sealed_length, length) / settings_.block_tokens;
  for (int index = first; index * settings_.block_tokens < length; ++index) {
    const auto tokens = held.text.tokens_of(index, length);
    const block_id block = held.blocks.at(index);
    const bool is_holder = ledger_.publish(held.text.parent_of(index), tokens, block) == block;
    if (std::ssize(tokens) == settings_.block_tokens) {
      withdraw_promise(sequence, held.text.name_of(index));
      if (held.uses_tiers && is_new && is_holder) {
        save({block, held.text.name_of(index)});
      }
    }
  }
  held.whole.leave_before(first_whole_block(held, length), held.blocks, ledger_);
}

void cache_manager::save(const named_block& block) {
  ledger_.begin_transfer(block.block);
  ++open_saves_;
  effects_.transfers.saves.push_back(block);
}

void cache_manager::commit(context_commit order) {
  if (order.content.window.is_set()) {
    effects_.news.commits.push_back(windows_.commit(std::move(order)));
    return;
  }
  // The sequence has no claim if it was paused just as its stream found the end.
  if (const auto found = claims_.find(order.sequence); found != claims_.end()) {
    republish(found->second);
  }
  order.scope = scope_of(order.sequence, std::move(order.scope));
  effects_.news.commits.push_back(contexts_.commit(order));
}

/// Gives the tree's blocks for all that the claim has sealed. A block that doubled another stayed
/// out of the tree, and that other may be gone by now.
std::vector<block_id> cache_manager::republish(const claim& held) {
  std::vector<block_id> path;
  for (int index = 0; index * settings_.block_tokens < held.sealed_length; ++index) {
    path.push_back(ledger_.publish(held.text.parent_of(index),
                                   held.text.tokens_of(index, held.sealed_length),
                                   held.blocks[index]));
  }
  return path;
}

void cache_manager::bequeath(const claim_bequest& bequest) {
  if (claims_.contains(bequest.heir) || ledger_.keeps_for(bequest.heir)) {
    return;
  }
  const claim& held = claims_.at(bequest.sequence);
  std::vector<block_id> path = republish(held);
  path.resize(
      std::min<std::size_t>(path.size(), divide_up(bequest.length, settings_.block_tokens)));
  ledger_.keep_for(bequest.heir, path,
                   first_whole_block(held, std::min(bequest.length - 1, held.sealed_length)));
}

void cache_manager::release(const claim_release& leaving) {
  if (windows_.contains(leaving.sequence)) {
    windows_.release(leaving);
    return;
  }
  auto entry = claims_.extract(leaving.sequence);
  if (!entry) {
    ledger_.stop_keeping_for(leaving.sequence);
    return;
  }
  claim& held = entry.mapped();
  abandon_load(leaving.sequence);
  drop_copy_source(held);
  const int full_blocks = held.sealed_length / settings_.block_tokens;
  for (int index = full_blocks; index < held.text.full_blocks(); ++index) {
    withdraw_promise(leaving.sequence, held.text.name_of(index));
  }
  const std::vector<block_id> path = republish(held);
  contexts_.refill(held.context);
  if (leaving.will_resume) {
    ledger_.keep_for(leaving.sequence, path, held.whole.first);
  }
  for (int index = static_cast<int>(held.blocks.size()) - 1; index >= 0; --index) {
    if (index < std::ssize(path)) {
      ledger_.touch(path[index]);
    }
    ledger_.drop(held.blocks[index], held.whole.need_at(index));
    if (held.uses_tiers && leaving.refreshes_tiers && index < full_blocks) {
      effects_.transfers.refreshes.push_back({path[index], held.text.name_of(index)});
    }
  }
}

/// The claims that are left have ended, and only wait for their streams.
void cache_manager::lose_kv() {
  for (auto& [sequence, held] : claims_) {
    held.sealed_length = 0;
  }
  promises_.clear();
  windows_.lose_kv();
  contexts_.lose_kv();
  ledger_.forget_contents();
}

void cache_manager::drop_copy_source(claim& held) {
  if (const auto source = std::exchange(held.copy_source, std::nullopt)) {
    ledger_.drop(*source);
  }
}

void cache_manager::withdraw_promise(sequence_id sequence, const block_name& name) {
  if (const auto found = promises_.find(name);
      found != promises_.end() && found->second == sequence) {
    promises_.erase(found);
  }
}

void cache_manager::refuse(sequence_id sequence) {
  const auto is_abandoned = [](const auto& entry) { return !entry.second.owner; };
  const bool will_pass = open_saves_ > 0 || std::ranges::any_of(loads_, is_abandoned);
  owes_news_of_room_ |= will_pass;
  effects_.news.lack = will_pass ? shortage::passing : shortage::lasting;
  effects_.news.refused = sequence;
}

}  // namespace troupe
