#include "client/bench/load.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "client/calls.hpp"
#include "client/interruption.hpp"

namespace troupe {
namespace {

/// A request's clock runs from its start, so it must not wait behind hundreds of other starts.
constexpr int starts_per_turn = 8;
constexpr auto progress_period = std::chrono::milliseconds(250);

class arrival_times {
public:
  arrival_times(const load_options& options, std::uint64_t seed, time_point first)
      : options_(options), random_(~seed), gaps_(options.burstiness), next_(first) {}

  time_point next() const { return next_; }

  void advance() {
    if (options_.requests_per_second) {
      const double seconds = gaps_(random_) / options_.burstiness / *options_.requests_per_second;
      next_ += std::chrono::duration_cast<duration>(std::chrono::duration<double>(seconds));
    }
  }

private:
  load_options options_;
  std::mt19937_64 random_;
  std::gamma_distribution<double> gaps_;
  time_point next_;
};

/// One line that is written over, if the standard error is a terminal.
class progress_line {
public:
  void show(std::size_t ended, std::size_t open, int all) {
    if (const time_point now = steady_clock::now(); is_shown_ && now >= next_) {
      fmt::print(stderr, "\r{} of {} ended, {} open\x1b[K", ended, all, open);
      next_ = now + progress_period;
    }
  }

  void erase() const { fmt::print(stderr, "{}", is_shown_ ? "\r\x1b[K" : ""); }

private:
  bool is_shown_ = isatty(STDERR_FILENO) != 0;
  time_point next_;
};

void start_request(transfer_pool& pool, const server_url& route, std::string body,
                   timed_request& record) {
  record.failure = {"interrupted"};  // Unless it ends.
  const auto on_chunk = [&record, began = steady_clock::now()](const answer_chunk& chunk) {
    record.latency_ms = 1000 * to_seconds(steady_clock::now() - began);
    if (chunk.has_token) {
      record.token_times_ms.push_back(record.latency_ms);
    }
    if (chunk.usage) {
      record.usage = chunk.usage;
    }
  };
  start_answer(pool, route, std::move(body),
               {on_chunk, [&record](auto failure) { record.failure = std::move(failure); }});
}

}  // namespace

load_record run_load(const load_options& options, std::uint64_t seed, transfer_pool& pool,
                     const server_url& route, const std::function<std::string()>& next_body) {
  load_record record;
  const auto is_all_sent = [&] { return std::ssize(record.requests) == options.requests; };
  const auto has_room = [&] {
    return !is_all_sent() &&
           static_cast<int>(pool.open_count()) < options.max_concurrency.value_or(options.requests);
  };
  catch_interruptions();
  progress_line progress;
  const time_point began = steady_clock::now();
  arrival_times arrivals(options, seed, began);
  while (!record.is_interrupted && (!is_all_sent() || pool.open_count() > 0)) {
    const time_point now = steady_clock::now();
    for (int i = 0; i < starts_per_turn && has_room() && arrivals.next() <= now; ++i) {
      start_request(pool, route, next_body(), record.requests.emplace_back());
      arrivals.advance();
    }
    record.most_open = std::max(record.most_open, static_cast<int>(pool.open_count()));
    pool.turn(has_room() ? arrivals.next() - now : transfer_pool::longest_turn);
    progress.show(record.requests.size() - pool.open_count(), pool.open_count(), options.requests);
    record.is_interrupted = take_interruption();
  }
  record.seconds = to_seconds(steady_clock::now() - began);
  pool.abandon();
  progress.erase();
  return record;
}

}  // namespace troupe
