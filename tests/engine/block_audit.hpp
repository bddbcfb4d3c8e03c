#pragma once

#include <map>
#include <set>
#include <vector>

#include "cache/cache_manager.hpp"

namespace troupe::test {

/// Works out who holds which block from nothing but what goes into the cache manager and out.
class block_audit {
public:
  void note(const cache_order& order) {
    for (const seal_notice& notice : order.seals) {
      copy_sources_.erase(notice.sequence);
    }
    for (const claim_release& leaving : order.releases) {
      copy_sources_.erase(leaving.sequence);
      tables_.erase(leaving.sequence);
    }
    for (const sequence_id sequence : order.loses_kv ? windows_ : std::set<sequence_id>{}) {
      copy_sources_.erase(sequence);
      tables_.erase(sequence);
    }
    for (const claim_request& request : order.claims) {
      if (request.window.shape.is_set()) {
        windows_.insert(request.sequence);
      }
    }
  }

  void note(const transfer_report& report) {
    for (const block_id block : report.saved) {
      saves_.erase(saves_.find(block));
    }
    for (const load_result& result : report.loads) {
      loads_.erase(result.ticket);
    }
  }

  void note(const cache_effects& effects) {
    for (const auto& [sequence, blocks] : effects.news.grants) {
      tables_[sequence].insert(tables_[sequence].end(), blocks.begin(), blocks.end());
    }
    for (const claim_ready& ready : effects.news.ready) {
      for (const block_copy& copy : ready.copies) {
        copy_sources_[ready.sequence] = copy.from;
      }
    }
    for (const named_block& save : effects.transfers.saves) {
      saves_.insert(save.block);
    }
    for (const load_order& order : effects.transfers.loads) {
      loads_[order.ticket] = order.blocks;
    }
    for (const prefill_order& order : effects.transfers.prefills) {
      loads_[order.load.ticket] = order.load.blocks;
    }
  }

  void note(const block_loan& loan) { saves_.insert(loan.blocks.begin(), loan.blocks.end()); }

  int held_blocks() const {
    std::set<block_id> held = moving_blocks();
    for (const auto& [sequence, blocks] : tables_) {
      held.insert(blocks.begin(), blocks.end());
    }
    return static_cast<int>(held.size());
  }

  /// Those that are being saved, loaded or copied from.
  std::set<block_id> moving_blocks() const {
    std::set<block_id> held(saves_.begin(), saves_.end());
    for (const auto& [sequence, block] : copy_sources_) {
      held.insert(block);
    }
    for (const auto& [ticket, blocks] : loads_) {
      for (const named_block& target : blocks) {
        held.insert(target.block);
      }
    }
    return held;
  }

private:
  std::map<sequence_id, std::vector<block_id>> tables_;
  std::map<sequence_id, block_id> copy_sources_;
  std::set<sequence_id> windows_;
  std::multiset<block_id> saves_;
  std::map<std::uint64_t, std::vector<named_block>> loads_;
};

}  // namespace troupe::test
