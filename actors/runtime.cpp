#include "actors/runtime.hpp"

#include <atomic>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/logger.hpp>
#include <caf/send.hpp>
#include <future>

#include "actors/adapter_loader.hpp"
#include "actors/blocking_request.hpp"
#include "actors/cache_actor.hpp"
#include "actors/cache_feed.hpp"
#include "actors/context_client.hpp"
#include "actors/context_reviver.hpp"
#include "actors/prompt_encoders.hpp"
#include "actors/scheduler_actor.hpp"
#include "actors/stream_actor.hpp"
#include "actors/supervisor.hpp"
#include "actors/worker_actor.hpp"
#include "base/log.hpp"
#include "engine/adapter_registry.hpp"

namespace troupe {
namespace {

/// With the tiers and the log, a stop stays within the 15 s that the packages allow for it.
constexpr std::chrono::seconds time_for_last_steps{7};

struct system_config : caf::actor_system_config {
  system_config() {
    // Work stealing polls, which would take a core from the forward pass and burn it when idle.
    set("scheduler.policy", caf::atom("sharing"));
    // Only streams run here. One thread outpaces the HTTP server's, and a second would take a busy
    // core from the actors that a step waits for.
    set("scheduler.max-threads", 1);
  }
};

class reader_end final : public stream_handle {
public:
  explicit reader_end(stream_actor stream) : stream_(std::move(stream)) {}
  ~reader_end() override { cancel(); }

  std::stop_token abandoned() const { return abandonment_.get_token(); }

  void acknowledge(int count) override { caf::anon_send(stream_, acknowledgement{count}); }

  void cancel() override {
    abandonment_.request_stop();
    caf::anon_send(stream_, error_info{error_kind::cancelled, "the request was cancelled"});
  }

private:
  stream_actor stream_;
  std::stop_source abandonment_;
};

void hand_over(const stream_actor& stream, prompt_encoders::outcome encoded) {
  std::visit([&](auto& message) { caf::anon_send(stream, std::move(message)); }, encoded);
}

/// Null if there are none.
std::shared_ptr<tier_stack> stack_of(tier_list tiers, const block_access& device) {
  const std::size_t record_bytes = block_record::header_bytes + device.block_bytes();
  return tiers.empty() ? nullptr : std::make_shared<tier_stack>(std::move(tiers), record_bytes);
}

class runtime final : public generation_service {
public:
  runtime(served_model description, placed_model model, const scheduler_limits& limits,
          reuse_setup reuse, adapter_setup adapters)
      : description_(std::move(description)),
        model_(std::move(model)),
        metrics_(description_.names.front(), replica_count(), limits.pages()),
        healths_(replica_count()),
        router_{
            {replica_count(),
             reuse.shares_prefixes ? std::int64_t{limits.whole_blocks()} * limits.block_tokens : 0,
             limits.max_unfinished}},
        cache_settings_{.blocks = limits.blocks,
                        .block_tokens = limits.block_tokens,
                        .context_blocks = limits.context_blocks(description_.max_model_len),
                        .shares_prefixes = reuse.shares_prefixes,
                        .model_fingerprint = std::move(reuse.model_fingerprint),
                        .groups = limits.groups,
                        .pages = limits.pages(),
                        .step_tokens = limits.max_step_tokens},
        replicas_(start_replicas(limits, std::move(reuse.tiers), reuse.prefill)),
        contexts_(replicas_, directory_, cache_settings_.context_blocks * limits.block_tokens),
        adapters_(std::move(adapters), description_, replicas_) {
    metrics_.describe_cache(limits, description_.kv.type, cache_settings_.shares_prefixes);
  }

  ~runtime() override {
    supervisor_.reset();
    reviver_.reset();
    end_open_steps();
    // The other actors are linked to a scheduler, and the system's destructor waits for them all.
    for (const replica& each : replicas_) {
      caf::anon_send_exit(each.scheduler, caf::exit_reason::user_shutdown);
    }
  }

  const served_model& model() const override { return description_; }
  context_service& contexts() override { return contexts_; }
  std::string metrics() const override {
    return metrics_.text(description_.images ? description_.images->counts() : image_counts{});
  }

  void begin() {
    adapters_.load_those_of_the_start();
    describe_adapters();
    if (model_.host) {
      reviver_.emplace(*this, replicas_);
      supervisor_.emplace(description_.names.front(), *model_.host, replicas_, metrics_,
                          [this] { reviver_->look_again(); });
    }
  }

  void load_adapter(const adapter_request& request) override {
    adapters_.load(request);
    describe_adapters();
  }

  void unload_adapter(const std::string& name) override {
    adapters_.unload(name);
    describe_adapters();
  }

  std::string fault() const override {
    for (int index = 0; index < replica_count(); ++index) {
      if (const std::string cause = healths_[index].fault(); !cause.empty()) {
        return replica_count() == 1 ? cause : "replica " + std::to_string(index) + ": " + cause;
      }
    }
    return {};
  }

  std::unique_ptr<stream_handle> open(generation_request request, stream_sink sink) override {
    auto route = std::make_shared<stream_route>(router_, replicas_, directory_, request.adapter);
    const stream_actor stream = spawn_stream(
        system_, stream_state(*description_.tokenizer, request), std::move(sink), route, metrics_);
    auto handle = std::make_unique<reader_end>(stream);
    encoders_.encode(stream_id{++streams_opened_}, std::move(request), std::move(route),
                     handle->abandoned(), std::bind_front(hand_over, stream));
    return handle;
  }

  std::unique_ptr<block_feed> open_feed(const prefill_request& request) override {
    if (!cache_settings_.shares_prefixes) {
      throw error(error_kind::conflict,
                  "this server keeps no blocks to send; start it without "
                  "--no-enable-prefix-caching");
    }
    return std::make_unique<cache_feed>(replicas_, cache_settings_, request);
  }

private:
  int replica_count() const { return static_cast<int>(model_.replicas.size()); }

  /// A worker that left in the middle of a round would keep the rest of its team waiting.
  void end_open_steps() {
    const auto answers = std::async([this] {
      for (const replica& each : replicas_) {
        try_to_ask<last_call>(each.scheduler, last_call{});
      }
    });
    if (model_.host && answers.wait_for(time_for_last_steps) == std::future_status::timeout) {
      log_warning("a step is still running; killing the worker");
      model_.host->abandon();
    }
    answers.wait();
  }

  void describe_adapters() {
    if (description_.adapters) {
      metrics_.describe_adapters(description_.adapters->list(), adapters_.most_named());
    }
  }

  replica_list start_replicas(scheduler_limits limits, tier_list tiers,
                              const prefill_options& prefill) {
    limits.outlives_workers = model_.host != nullptr;
    const auto stack = stack_of(std::move(tiers), model_.replicas.front().blocks());
    replica_list started;
    for (const worker_actor& leader :
         spawn_workers(system_, model_, description_, limits, metrics_)) {
      const auto index = static_cast<int>(started.size());
      block_access& blocks = model_.replicas[index].blocks();
      cache_settings own = cache_settings_;
      own.page_table = model_.replicas[index].pages;
      const cache_actor cache =
          spawn_cache_manager(system_, index, std::move(own), stack, prefill, blocks, metrics_);
      started.push_back({spawn_scheduler(system_, index, limits, cache, leader, model_.longest_step,
                                         metrics_, healths_[index]),
                         cache, &blocks, &healths_[index]});
    }
    return started;
  }

  served_model description_;
  placed_model model_;
  troupe::metrics metrics_;
  std::atomic<std::uint64_t> streams_opened_ = 0;
  std::vector<health> healths_;
  shared_router router_;
  system_config config_;
  caf::actor_system system_{config_};
  cache_settings cache_settings_;
  replica_list replicas_;
  context_directory directory_{replicas_};
  context_client contexts_;
  adapter_loader adapters_;
  prompt_encoders encoders_{description_};
  std::optional<context_reviver> reviver_;
  std::optional<supervisor> supervisor_;
};

}  // namespace

std::unique_ptr<generation_service> start_runtime(served_model description, placed_model model,
                                                  const scheduler_limits& limits, reuse_setup reuse,
                                                  adapter_setup adapters) {
  if (adapters.limits.slots > 0) {
    description.adapters = std::make_shared<adapter_registry>();
  }
  auto started = std::make_unique<runtime>(std::move(description), std::move(model), limits,
                                           std::move(reuse), std::move(adapters));
  started->begin();
  return started;
}

void stop_runtimes(std::vector<std::unique_ptr<generation_service>> runtimes) {
  // A thread that has spawned an actor holds its system's logger, whose end that system awaits.
  caf::logger::set_current_actor_system(nullptr);
  std::vector<std::future<void>> stops;
  stops.reserve(runtimes.size());
  for (std::unique_ptr<generation_service>& each : runtimes) {
    stops.push_back(std::async([&each] { each.reset(); }));
  }
}

}  // namespace troupe
