#include "actors/cache_actor.hpp"

#include <caf/send.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <optional>

#include "base/time_slice.hpp"
#include "cache/prefill/prefill_loader.hpp"
#include "cache/tiers/block_mover.hpp"

namespace troupe {
namespace {

class cache_shell final : public cache_actor::base {
public:
  cache_shell(caf::actor_config& config, int replica, cache_settings settings,
              std::shared_ptr<tier_stack> tiers, prefill_options prefill, block_access* blocks,
              metrics* into)
      : cache_actor::base(config),
        replica_(replica),
        block_tokens_(settings.block_tokens),
        fingerprint_(settings.model_fingerprint),
        core_(std::move(settings)),
        tiers_(std::move(tiers)),
        prefill_(std::move(prefill)),
        blocks_(*blocks),
        metrics_(*into) {}

  behavior_type make_behavior() override {
    const auto tell = [self = cache_actor(this)](transfer_report report) {
      caf::anon_send(self, std::move(report));
    };
    if (tiers_) {
      mover_.emplace(std::move(tiers_), blocks_, tell);
    }
    if (!prefill_.url.empty()) {
      prefill_loader_.emplace(prefill_, fingerprint_, blocks_, tell);
    }
    // Only now, or the threads of those two would inherit it.
    shorten_time_slice(planner_slice);
    return {
        [this](subscription& listener) { scheduler_ = std::move(listener.scheduler); },
        [this](const cache_order& order) {
          tell_time();
          apply(core_.carry_out(order));
        },
        [this](context_command& wish) {
          tell_time();
          return apply(core_.command(std::move(wish)));
        },
        [this](deadline_check) {
          is_timer_set_ = false;
          tell_time();
        },
        [this](const transfer_report& report) { apply(core_.finish_transfers(report)); },
        [this](const loan_request& request) { return core_.lend(request); },
        [this](const context_inquiry& inquiry) {
          tell_time();
          const context_table& table = core_.contexts();
          return context_stock{table.contains(inquiry.id), table.is_full(),
                               std::int64_t{table.pinned_blocks()} * block_tokens_};
        },
    };
  }

  void on_exit() override {
    prefill_loader_.reset();
    mover_.reset();
    scheduler_ = nullptr;
  }

private:
  void tell_time() { apply(core_.advance_clock(clock().now())); }

  context_reply apply(cache_effects effects) {
    metrics_.record_used_pages(replica_, core_.used_pages());
    if (prefill_loader_) {
      prefill_loader_->submit(std::exchange(effects.transfers.prefills, {}),
                              effects.transfers.cancelled_loads);
    }
    if (mover_ && !effects.transfers.empty()) {
      mover_->submit(std::move(effects.transfers));
    }
    for (const claim_ready& ready : effects.news.ready) {
      metrics_.record_loaded_tokens(ready.loaded_tokens);
      metrics_.record_split_tokens(ready.split_tokens);
    }
    if (!effects.news.empty()) {
      send(scheduler_, std::move(effects.news));
    }
    // Every command looks at the clock too, so the timer only gives the memory back.
    if (core_.contexts().can_expire() && !std::exchange(is_timer_set_, true)) {
      delayed_send(cache_actor(this), longest_timer, deadline_check{});
    }
    return std::move(effects.reply);
  }

  int replica_;
  int block_tokens_;
  std::string fingerprint_;
  cache_manager core_;
  std::shared_ptr<tier_stack> tiers_;  ///< Until the mover has them.
  prefill_options prefill_;
  block_access& blocks_;
  std::optional<block_mover> mover_;
  std::optional<prefill_loader> prefill_loader_;
  scheduler_actor scheduler_;
  metrics& metrics_;
  bool is_timer_set_ = false;
};

}  // namespace

cache_actor spawn_cache_manager(caf::actor_system& system, int replica, cache_settings settings,
                                std::shared_ptr<tier_stack> tiers, prefill_options prefill,
                                block_access& blocks, metrics& into) {
  settings.has_tiers = tiers != nullptr;
  settings.least_split_tokens = prefill.url.empty() ? 0 : prefill.least_tokens;
  return system.spawn<cache_shell, caf::detached>(replica, std::move(settings), std::move(tiers),
                                                  std::move(prefill), &blocks, &into);
}

}  // namespace troupe
