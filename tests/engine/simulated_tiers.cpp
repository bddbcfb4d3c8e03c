#include "tests/engine/simulated_tiers.hpp"

namespace troupe::test {

void simulated_tiers::submit(const transfer_orders& orders) {
  for (const load_order& order : orders.loads) {
    loading.emplace_back([this, order] { load(order, 0); });
  }
  cancelled_.insert(orders.cancelled_loads.begin(), orders.cancelled_loads.end());
  for (const named_block& block : orders.saves) {
    saving.emplace_back([this, block] { save(block); });
  }
  if (!orders.refreshes.empty()) {
    saving.emplace_back([this, blocks = orders.refreshes] { refresh(blocks); });
  }
}

void simulated_tiers::save(const named_block& block) {
  late_saves_.push_back(block);
  if (late_saves_.size() > (bug_ == planted_bug::block_saved_late ? 20 : 0)) {
    read(late_saves_.front());
    late_saves_.pop_front();
  }
  report_({.saved = {block.block}});
}

void simulated_tiers::read(const named_block& block) {
  if (!has_fault() && (!model_.has_lost(block.block) || bug_ == planted_bug::lost_block_read)) {
    std::vector<std::byte> bytes(model_.block_bytes());
    model_.read_block(block.block, bytes);
    expect(stored_.emplace(block.name, bytes).first->second == bytes, "a name has two contents");
  }
}

void simulated_tiers::refresh(const std::vector<named_block>& blocks) {
  transfer_report done;
  for (const named_block& block : blocks) {
    if (has_fault()) {
      stored_.erase(block.name);
    }
    if (!stored_.contains(block.name)) {
      done.missing.push_back(block);
    }
  }
  report_(done);
}

void simulated_tiers::load(const load_order& order, int filled_blocks) {
  const bool goes_on = filled_blocks < std::ssize(order.blocks) &&
                       !cancelled_.contains(order.ticket) && !has_fault();
  const auto found = goes_on ? stored_.find(order.blocks[filled_blocks].name) : stored_.end();
  if (found == stored_.end()) {
    const int miscount = static_cast<int>(bug_ == planted_bug::miss_taken_for_hit && goes_on);
    report_({.loads = {{order.ticket, filled_blocks + miscount}}});
    return;
  }
  const block_id block = order.blocks[filled_blocks].block;
  // A broken device never ends its steps.
  expect(!model_.is_named(block) || model_.has_failed(), "a block was loaded under an open step");
  model_.write_block(block, found->second);
  loading.emplace_back([this, order, filled_blocks] { load(order, filled_blocks + 1); });
}

}  // namespace troupe::test
