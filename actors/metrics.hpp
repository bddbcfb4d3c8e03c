#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/image_reader.hpp"
#include "base/number_type.hpp"
#include "base/time.hpp"
#include "engine/scheduler.hpp"
#include "engine/served_adapter.hpp"
#include "engine/stream_event.hpp"

namespace troupe {

/// What the metrics tell of a finished request beside its summary.
struct request_tally {
  int choices_per_prompt = 1;
  int max_tokens = 0;
  int longest_answer_tokens = 0;
  int drafts = 0;
  std::vector<int> accepted_by_position;
};

/// One model's Prometheus metrics, under vLLM's names where it has them. Thread-safe.
class metrics {
public:
  /// `kv_pages` are each replica's.
  metrics(const std::string& model_name, int replicas, int kv_pages);
  ~metrics();

  /// Comes for each rank in order, before any step.
  void add_rank(int rank);
  /// Only the rank's worker may call.
  void record_rank_step(int rank, int computed_tokens, std::span<const std::int64_t> expert_tokens);

  /// Routers size their own picture of the cache by it.
  void describe_cache(const scheduler_limits& limits, number_type type, bool shares_prefixes);
  void describe_adapters(const std::vector<adapter_lease>& loaded, int most);

  void record_load(int replica, const scheduler_load& load);
  void record_used_pages(int replica, int pages);
  void record_loaded_tokens(int tokens);
  void record_split_tokens(int tokens);
  void record_preemption();
  void record_worker_restart();
  /// `prompt_share` is as the scheduler gives it.
  void record_step(int computed_tokens, duration elapsed, std::optional<double> prompt_share);
  void record_prompt(int prompt_tokens, duration since_arrival);
  void record_first_token(int prompt_tokens, duration since_arrival);
  /// The tokens of a beam search come all at once, and have no time between them.
  void record_next_token(std::optional<duration> since_last);
  void record_finish(finish_reason reason);
  void record_summary(const stream_summary& summary, const request_tally& tally);
  void record_failure(error_kind kind);

  /// The images are those of all time.
  std::string text(image_counts images) const;

private:
  struct instruments;

  std::unique_ptr<instruments> instruments_;
  int kv_pages_;
};

}  // namespace troupe
