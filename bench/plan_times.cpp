// Times the cores of the scheduler and the cache manager over the steps of a full batch, in which
// sequences end and others take their place. It prints microseconds for a step as JSON.
//
//   plan_times SEQUENCES

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <numeric>

#include "base/error.hpp"
#include "base/keyed_random.hpp"
#include "bench/program.hpp"
#include "cache/cache_manager.hpp"
#include "engine/scheduler.hpp"

namespace troupe {
namespace {

constexpr int block_tokens = 16;
constexpr int prompt_tokens = 128;
constexpr int shortest_answer = 128;
constexpr int longest_answer = 896;
constexpr int warm_up_steps = 2000;
constexpr int timed_steps = 10'000;

struct step_time {
  duration planning{};
  duration caching{};
};

template <class Call>
auto timed(duration& total, Call call) {
  const time_point began = steady_clock::now();
  auto result = call();
  total += steady_clock::now() - began;
  return result;
}

/// Carries out the cores' effects, and stands in for the worker and the streams.
class full_batch {
public:
  explicit full_batch(int sequences)
      : limits_{.max_running = sequences,
                .max_unfinished = 2 * sequences,
                .max_step_tokens = std::max(sequences, 8192),
                .block_tokens = block_tokens,
                .blocks = 2 * sequences * (prompt_tokens + longest_answer) / block_tokens,
                .always_plan_ahead = true,
                .speculation = {.method = draft_method::ngram}},
        slots_(sequences) {
    // One more than fit, so that a slot is never empty for long.
    for (int count = 0; count <= sequences; ++count) {
      add_request();
    }
  }

  /// All that the cores do from one step's result to the next's.
  step_time take_step() {
    time_ = {};
    const step_result result = run(plans_.front());
    plans_.pop_front();
    tell([&] { scheduler_.finish_step(result); });
    for (const step_token& chosen : result.tokens) {
      if (chosen.is_last) {
        tell([&] { scheduler_.withdraw(chosen.sequence); });
        add_request();
      }
    }
    for (const credit& more : std::exchange(credits_, {})) {
      if (timed(time_.planning, [&] { return scheduler_.extend(more); })) {
        tell([] {});
      }
    }
    return time_;
  }

private:
  struct slot {
    sequence_id sequence;
    int max_length = 0;
    int allowed_length = 0;
  };

  token_id any_token() { return static_cast<token_id>(mix_bits(++draws_) % 50'000); }

  void add_request() {
    sequence_spec spec{.id = {stream_id{++requests_}}, .prompt_length = prompt_tokens};
    std::generate_n(std::back_inserter(spec.tokens), prompt_tokens, [&] { return any_token(); });
    spec.max_length =
        prompt_tokens + shortest_answer + any_token() % (longest_answer - shortest_answer);
    tell([&] { scheduler_.admit({std::move(spec)}); });
  }

  template <class Event>
  void tell(Event event) {
    const auto advance_after = [&](auto happen) {
      return timed(time_.planning, [&] { return happen(), scheduler_.advance(); });
    };
    for (scheduler_effects effects = advance_after(event);;) {
      std::ranges::move(effects.plans, std::back_inserter(plans_));
      if (effects.cache.empty()) {
        return;
      }
      const cache_news news =
          timed(time_.caching, [&] { return cache_.carry_out(effects.cache).news; });
      if (news.empty()) {
        return;
      }
      effects = advance_after([&] { scheduler_.hear(news); });
    }
  }

  step_result run(const step_plan& plan) {
    for (const slot_start& start : plan.starts) {
      const sequence_spec& spec = start.sequence;
      slots_[start.slot.index] = {spec.id, spec.max_length, spec.first_allowed_length()};
    }
    step_result result{.elapsed = std::chrono::milliseconds(1)};
    for (const plan_entry& entry : plan.entries) {
      result.computed_tokens += entry.token_count;
      slot& own = slots_[entry.slot.index];
      const int length = entry.first_position + entry.token_count + 1;
      if (entry.logit_rows > 0) {
        result.tokens.push_back({own.sequence, any_token(), length == own.max_length});
      }
      if (own.allowed_length - length <= credit_window_tokens / 2) {
        own.allowed_length = length + credit_window_tokens;
        credits_.push_back({own.sequence, own.allowed_length});
      }
    }
    return result;
  }

  scheduler_limits limits_;
  scheduler scheduler_{limits_};
  cache_manager cache_{{.blocks = limits_.blocks,
                        .block_tokens = block_tokens,
                        .pages = limits_.pages(),
                        .step_tokens = limits_.max_step_tokens}};
  std::vector<slot> slots_;
  std::deque<step_plan> plans_;
  std::vector<credit> credits_;
  step_time time_;
  std::uint64_t requests_ = 0;
  std::uint64_t draws_ = 0;
};

std::string summarize(std::span<const step_time> steps, duration step_time::* part) {
  std::vector<double> times;
  for (const step_time& step : steps) {
    times.push_back(1e6 * to_seconds(step.*part));
  }
  std::ranges::sort(times);
  return fmt::format(R"({{"mean": {:.1f}, "p99": {:.1f}}})",
                     std::reduce(times.begin(), times.end()) / static_cast<double>(times.size()),
                     times[times.size() * 99 / 100]);
}

void run(std::span<char*> arguments) {
  if (arguments.size() != 1) {
    throw error("usage: plan_times SEQUENCES");
  }
  full_batch batch(std::stoi(arguments[0]));
  std::vector<step_time> steps(warm_up_steps + timed_steps);
  std::ranges::generate(steps, [&] { return batch.take_step(); });
  const auto warm = std::span(steps).last(timed_steps);
  fmt::print("{{\"scheduler\": {}, \"cache\": {}}}\n", summarize(warm, &step_time::planning),
             summarize(warm, &step_time::caching));
}

}  // namespace
}  // namespace troupe

int main(int argc, char** argv) {
  return troupe::run_program("plan_times", troupe::run, argc, argv);
}
