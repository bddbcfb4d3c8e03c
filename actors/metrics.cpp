#include "actors/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <ctime>
#include <mutex>

namespace troupe {
namespace {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;

/// 1, 2 and 5 times each power of ten from `least_exponent` on, up to `most`.
Histogram::BucketBoundaries buckets(int least_exponent, double most) {
  Histogram::BucketBoundaries bounds;
  for (int exponent = least_exponent; bounds.empty() || bounds.back() < most; ++exponent) {
    for (const char* digit : {"1e", "2e", "5e"}) {
      // Parsed, not multiplied, so that the labels are round numbers.
      bounds.push_back(std::stod(digit + std::to_string(exponent)));
    }
  }
  return bounds;
}

const char* label_of(error_kind kind) {
  switch (kind) {
    case error_kind::invalid_input:
    case error_kind::context_length:
    case error_kind::not_found:
    case error_kind::conflict:
      return "invalid";
    case error_kind::queue_full:
      return "queue_full";
    case error_kind::timeout:
      return "timeout";
    case error_kind::cancelled:
      return "cancelled";
    case error_kind::unavailable:
    case error_kind::internal:
      break;
  }
  return "error";
}

class model_registry {
public:
  model_registry(const std::string& model_name, int replicas)
      : labels_{{"model_name", model_name}}, replicas_(replicas) {}

  prometheus::Family<Counter>& counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Labels(labels_).Register(registry_);
  }

  Counter& counter(const char* name, const char* help) { return counters(name, help).Add({}); }

  /// Its labels carry the facts.
  prometheus::Family<Gauge>& info(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Labels(labels_).Register(registry_);
  }

  /// One for each replica.
  std::vector<Gauge*> gauges(const char* name, const char* help) {
    auto& family = prometheus::BuildGauge().Name(name).Help(help).Register(registry_);
    std::vector<Gauge*> series;
    for (int replica = 0; replica < replicas_; ++replica) {
      auto labels = labels_;
      if (replicas_ > 1) {
        labels["engine"] = std::to_string(replica);
      }
      series.push_back(&family.Add(labels));
    }
    return series;
  }

  Histogram& seconds(const char* name, const char* help) {
    return histogram(name, help, buckets(-3, 500));
  }

  Histogram& tokens(const char* name, const char* help) {
    return histogram(name, help, buckets(0, 500'000));
  }

  Histogram& count(const char* name, const char* help) {
    return histogram(name, help, {0, 1, 2, 5, 10, 20, 50, 100});
  }

  std::string text() const { return prometheus::TextSerializer().Serialize(registry_.Collect()); }

private:
  Histogram& histogram(const char* name, const char* help,
                       const Histogram::BucketBoundaries& bounds) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry_).Add(labels_,
                                                                                      bounds);
  }

  std::map<std::string, std::string> labels_;
  int replicas_;
  prometheus::Registry registry_;
};

struct rank_counters {
  Counter* tokens = nullptr;
  std::vector<Counter*> experts;  ///< Null until the expert's first token on this rank.
};

}  // namespace

struct metrics::instruments : model_registry {
  using model_registry::model_registry;

  std::vector<Gauge*> running = gauges("vllm:num_requests_running", "Sequences that hold a slot.");
  std::vector<Gauge*> waiting =
      gauges("vllm:num_requests_waiting", "Sequences that are queued or preempted.");
  std::vector<Gauge*> kv_usage =
      gauges("vllm:kv_cache_usage_perc", "Share of the KV cache in use, 0 to 1.");
  std::vector<Gauge*> older_kv_usage =
      gauges("vllm:gpu_cache_usage_perc", "The older name of the KV cache's usage.");
  prometheus::Family<Gauge>& cache_info =
      info("vllm:cache_config_info", "The size and kind of each replica's KV cache.");
  prometheus::Family<Gauge>& adapter_info =
      info("vllm:lora_requests_info", "The loaded adapters, and when they last changed.");
  Gauge* adapters = nullptr;

  Counter& preemptions = counter("vllm:num_preemptions_total", "Sequences that were paused.");
  Counter& worker_restarts = counter("troupe:worker_restarts_total", "Workers that were replaced.");
  Counter& prompt_tokens = counter("vllm:prompt_tokens_total", "Tokens of answered prompts.");
  Counter& generated_tokens = counter("vllm:generation_tokens_total", "Tokens generated.");
  Counter& sought_tokens =
      counter("vllm:prefix_cache_queries_total", "Prompt tokens of finished requests.");
  Counter& cached_tokens =
      counter("vllm:prefix_cache_hits_total", "Those of them that were not computed anew.");
  Counter& cached_prompt_tokens =
      counter("vllm:prompt_tokens_cached_total", "Prompt tokens that were not computed anew.");
  Counter& drafts = counter("vllm:spec_decode_num_drafts_total",
                            "Drafts that were checked for finished requests.");
  prometheus::Family<Counter>& accepted_by_position =
      counters("vllm:spec_decode_num_accepted_tokens_per_pos_total",
               "Right guesses, by their position in the draft.");
  Counter& draft_tokens = counter("vllm:spec_decode_num_draft_tokens_total",
                                  "Guesses that steps checked for finished requests.");
  Counter& accepted_tokens =
      counter("vllm:spec_decode_num_accepted_tokens_total", "Those of them that were right.");
  std::mutex catching_up;  ///< With the adapters, and the two that are counted elsewhere.
  Counter& asked_images = counter("vllm:mm_cache_queries_total", "Images in prompts.");
  Counter& found_images =
      counter("vllm:mm_cache_hits_total", "Those of them that were not encoded anew.");
  Counter& missed_tokens = counter("vllm:external_prefix_cache_queries_total",
                                   "Tokens that were loaded from a tier, or found nowhere.");
  Counter& loaded_tokens =
      counter("vllm:external_prefix_cache_hits_total", "Tokens that were loaded from a tier.");
  Counter& split_tokens =
      counter("troupe:split_prefill_tokens_total", "Tokens that the prefill server read.");
  prometheus::Family<Counter>& rank_tokens =
      counters("troupe:rank_tokens_total", "Tokens that a worker computed.");
  prometheus::Family<Counter>& expert_tokens = counters(
      "troupe:expert_tokens_total", "Tokens that a worker put through an expert, in any layer.");
  std::vector<rank_counters> ranks;
  prometheus::Family<Counter>& successes =
      counters("vllm:request_success_total", "Choices that finished.");
  Counter& stopped = successes.Add({{"finished_reason", "stop"}});
  Counter& cut_off = successes.Add({{"finished_reason", "length"}});
  prometheus::Family<Counter>& failures =
      counters("troupe:request_failure_total", "Streams that ended with an error.");
  Counter& rejections = counters("vllm:admission_rejections_total", "Requests that found no room.")
                            .Add({{"reason", "queue_full"}});
  Counter& decode_time =
      counter("troupe:decode_seconds_total", "Time of the steps in which a sequence decoded.");
  Counter& lost_time =
      counter("troupe:decode_lost_seconds_total", "The part of that time that went to prompts.");

  Histogram& first_token =
      seconds("vllm:time_to_first_token_seconds", "From arrival to a choice's first token.");
  Histogram& next_token = seconds("vllm:inter_token_latency_seconds", "Between a choice's tokens.");
  Histogram& total = seconds("vllm:e2e_request_latency_seconds", "From arrival to the end.");
  Histogram& queue = seconds("vllm:request_queue_time_seconds", "From arrival to the first step.");
  Histogram& prefill =
      seconds("vllm:request_prefill_time_seconds", "From the first step to the first token.");
  Histogram& decode =
      seconds("vllm:request_decode_time_seconds", "From the first token to the end.");
  Histogram& inference =
      seconds("vllm:request_inference_time_seconds", "From the first step to the end.");
  Histogram& token_time = seconds("vllm:request_time_per_output_token_seconds",
                                  "A request's mean time for each token after its first.");
  Histogram& step = seconds("troupe:step_seconds", "A worker's time for one step.");
  Histogram& step_tokens = tokens("vllm:iteration_tokens_total", "Tokens in one step.");
  Histogram& prompt_length = tokens("vllm:request_prompt_tokens", "A request's prompt tokens.");
  Histogram& answer_length = tokens("vllm:request_generation_tokens", "A request's output tokens.");
  Histogram& computed_length = tokens("vllm:request_prefill_kv_computed_tokens",
                                      "A request's prompt tokens that were not cached.");
  Histogram& longest_answer =
      tokens("vllm:request_max_num_generation_tokens", "The tokens of a request's longest choice.");
  Histogram& answer_limit =
      tokens("vllm:request_params_max_tokens", "The limit on a request's answer.");
  Histogram& choices = count("vllm:request_params_n", "A request's choices for each prompt.");
  Histogram& request_preemptions =
      count("vllm:request_num_preemptions", "How often a request's sequences were paused.");
};

metrics::metrics(const std::string& model_name, int replicas, int kv_pages)
    : instruments_(std::make_unique<instruments>(model_name, replicas)), kv_pages_(kv_pages) {}

metrics::~metrics() = default;

void metrics::add_rank(int rank) {
  instruments_->ranks.push_back({&instruments_->rank_tokens.Add({{"rank", std::to_string(rank)}})});
}

void metrics::record_rank_step(int rank, int computed_tokens,
                               std::span<const std::int64_t> expert_tokens) {
  rank_counters& own = instruments_->ranks.at(rank);
  own.tokens->Increment(computed_tokens);
  own.experts.resize(expert_tokens.size());
  for (std::size_t expert = 0; expert < expert_tokens.size(); ++expert) {
    if (expert_tokens[expert] == 0) {
      continue;
    }
    if (own.experts[expert] == nullptr) {
      own.experts[expert] = &instruments_->expert_tokens.Add(
          {{"rank", std::to_string(rank)}, {"expert", std::to_string(expert)}});
    }
    own.experts[expert]->Increment(static_cast<double>(expert_tokens[expert]));
  }
}

void metrics::describe_cache(const scheduler_limits& limits, number_type type,
                             bool shares_prefixes) {
  const std::int64_t tokens = std::int64_t{limits.whole_blocks()} * limits.block_tokens;
  instruments_->cache_info
      .Add({{"block_size", std::to_string(limits.block_tokens)},
            {"num_gpu_blocks", std::to_string(limits.whole_blocks())},
            {"kv_cache_size_tokens", std::to_string(tokens)},
            {"cache_dtype", std::string(name_of(type))},
            {"enable_prefix_caching", shares_prefixes ? "True" : "False"}})
      .Set(1);
}

void metrics::describe_adapters(const std::vector<adapter_lease>& loaded, int most) {
  std::string names;
  for (const adapter_lease& adapter : loaded) {
    names.append(names.empty() ? "" : ",").append(adapter->name);
  }
  const std::scoped_lock lock(instruments_->catching_up);
  if (instruments_->adapters != nullptr) {
    instruments_->adapter_info.Remove(instruments_->adapters);
  }
  // Every adapter that has a name is on the device, so none ever waits.
  instruments_->adapters = &instruments_->adapter_info.Add({{"max_lora", std::to_string(most)},
                                                            {"running_lora_adapters", names},
                                                            {"waiting_lora_adapters", ""}});
  instruments_->adapters->Set(static_cast<double>(std::time(nullptr)));
}

void metrics::record_load(int replica, const scheduler_load& load) {
  instruments_->running.at(replica)->Set(load.running);
  instruments_->waiting.at(replica)->Set(load.waiting);
}

void metrics::record_used_pages(int replica, int pages) {
  const double share = static_cast<double>(pages) / kv_pages_;
  instruments_->kv_usage.at(replica)->Set(share);
  instruments_->older_kv_usage.at(replica)->Set(share);
}

void metrics::record_loaded_tokens(int tokens) {
  instruments_->missed_tokens.Increment(tokens);
  instruments_->loaded_tokens.Increment(tokens);
}

void metrics::record_split_tokens(int tokens) {
  instruments_->split_tokens.Increment(tokens);
}

void metrics::record_preemption() {
  instruments_->preemptions.Increment();
}

void metrics::record_worker_restart() {
  instruments_->worker_restarts.Increment();
}

void metrics::record_step(int computed_tokens, duration elapsed,
                          std::optional<double> prompt_share) {
  instruments_->step_tokens.Observe(computed_tokens);
  instruments_->step.Observe(to_seconds(elapsed));
  if (prompt_share) {
    instruments_->decode_time.Increment(to_seconds(elapsed));
    instruments_->lost_time.Increment(to_seconds(elapsed) * *prompt_share);
  }
}

void metrics::record_prompt(int prompt_tokens, duration since_arrival) {
  instruments_->prompt_tokens.Increment(prompt_tokens);
  instruments_->first_token.Observe(to_seconds(since_arrival));
}

void metrics::record_first_token(int prompt_tokens, duration since_arrival) {
  record_prompt(prompt_tokens, since_arrival);
  instruments_->generated_tokens.Increment();
}

void metrics::record_next_token(std::optional<duration> since_last) {
  instruments_->generated_tokens.Increment();
  if (since_last) {
    instruments_->next_token.Observe(to_seconds(*since_last));
  }
}

void metrics::record_finish(finish_reason reason) {
  (reason == finish_reason::length ? instruments_->cut_off : instruments_->stopped).Increment();
}

void metrics::record_summary(const stream_summary& summary, const request_tally& tally) {
  const stream_timings& timings = summary.timings;
  instruments_->total.Observe(to_seconds(timings.total));
  instruments_->queue.Observe(to_seconds(timings.queue));
  instruments_->prefill.Observe(to_seconds(timings.first_token - timings.queue));
  instruments_->decode.Observe(to_seconds(timings.total - timings.first_token));
  instruments_->inference.Observe(to_seconds(timings.total - timings.queue));
  if (tally.longest_answer_tokens > 1) {
    instruments_->token_time.Observe(to_seconds(timings.total - timings.first_token) /
                                     (tally.longest_answer_tokens - 1));
  }
  instruments_->sought_tokens.Increment(summary.usage.prompt_tokens);
  instruments_->cached_tokens.Increment(summary.usage.cached_tokens);
  instruments_->cached_prompt_tokens.Increment(summary.usage.cached_tokens);
  const int computed_tokens = summary.usage.prompt_tokens - summary.usage.cached_tokens;
  instruments_->missed_tokens.Increment(computed_tokens);
  instruments_->computed_length.Observe(computed_tokens);
  instruments_->drafts.Increment(tally.drafts);
  for (int position = 0; const int accepted : tally.accepted_by_position) {
    instruments_->accepted_by_position.Add({{"position", std::to_string(position++)}})
        .Increment(accepted);
  }
  instruments_->draft_tokens.Increment(timings.draft_tokens);
  instruments_->accepted_tokens.Increment(timings.accepted_draft_tokens);
  instruments_->prompt_length.Observe(summary.usage.prompt_tokens);
  instruments_->answer_length.Observe(summary.usage.completion_tokens);
  instruments_->longest_answer.Observe(tally.longest_answer_tokens);
  instruments_->answer_limit.Observe(tally.max_tokens);
  instruments_->choices.Observe(tally.choices_per_prompt);
  instruments_->request_preemptions.Observe(timings.preemptions);
}

void metrics::record_failure(error_kind kind) {
  instruments_->failures.Add({{"reason", label_of(kind)}}).Increment();
  if (kind == error_kind::queue_full) {
    instruments_->rejections.Increment();
  }
}

std::string metrics::text(image_counts images) const {
  const std::scoped_lock lock(instruments_->catching_up);
  const auto raise_to = [](Counter& counter, std::int64_t total) {
    counter.Increment(std::max(0.0, static_cast<double>(total) - counter.Value()));
  };
  raise_to(instruments_->asked_images, images.asked);
  raise_to(instruments_->found_images, images.found);
  return instruments_->text();
}

}  // namespace troupe
