#include "actors/supervisor.hpp"

#include <fmt/core.h>

#include <caf/send.hpp>
#include <condition_variable>

#include "actors/blocking_request.hpp"

namespace troupe {
namespace {

/// Streams wait through so many starts that fail, and then end with the cause.
constexpr int starts_awaited = 3;
constexpr std::chrono::seconds longest_pause{30};

void pause(duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

}  // namespace

supervisor::supervisor(std::string model_name, worker_host& host, const replica_list& replicas,
                       metrics& into, std::function<void()> on_return)
    : model_name_(std::move(model_name)),
      host_(host),
      replicas_(replicas),
      metrics_(into),
      on_return_(std::move(on_return)),
      thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void supervisor::watch(const std::stop_token& stop) {
  while (std::optional<worker_loss> loss = host_.await_loss(stop)) {
    const time_point began = steady_clock::now();
    report(log_level::error, loss->cause + "; starting another");
    // Any replica's step may have done it.
    loss->is_doubtful |= replicas_.size() > 1 && loss->replica < 0;
    have_all_let_go(*loss);
    if (!bring_back(stop)) {
      return;
    }
    set_fault({});
    announce({});
    metrics_.record_worker_restart();
    report(log_level::info, fmt::format("the worker is back after {:.2f} s",
                                        to_seconds(steady_clock::now() - began)));
    on_return_();
  }
}

/// It never gives up, since the cause may pass. Only a stop gives false.
bool supervisor::bring_back(const std::stop_token& stop) {
  std::chrono::seconds delay{1};
  for (int starts = 1; !stop.stop_requested(); starts = std::min(starts + 1, starts_awaited)) {
    try {
      start_anew(stop);
      return true;
    } catch (const std::exception& failure) {
      if (stop.stop_requested()) {
        break;
      }
      const std::string fault = fmt::format("the worker cannot start: {}", failure.what());
      report(log_level::error, fmt::format("{}; trying again in {} s", fault, delay.count()));
      set_fault(fault);
      if (starts == starts_awaited) {
        announce({{error_kind::unavailable, fault}});
      }
    }
    pause(delay, stop);
    delay = std::min(2 * delay, longest_pause);
  }
  return false;
}

void supervisor::start_anew(const std::stop_token& stop) {
  host_.start_anew(stop);
  // The new worker may hang while it loads the adapters.
  const std::stop_callback on_stop(stop, [this] { host_.abandon(); });
  // An import may have written to a worker that started, but was given up.
  have_all_let_go({});
  for (const replica& each : replicas_) {
    if (auto failure = ask<error_info>(each.scheduler, worker_return{}); !failure.message.empty()) {
      throw error(std::move(failure));
    }
  }
}

void supervisor::have_all_let_go(const worker_loss& loss) {
  for (const replica& each : replicas_) {
    try_to_ask<worker_loss>(each.scheduler, loss);
  }
}

void supervisor::report(log_level level, std::string_view message) const {
  const log_field model{"model", model_name_};
  log_line(level, message, {&model, 1});
}

void supervisor::set_fault(const std::string& fault) {
  for (const replica& each : replicas_) {
    each.state->set_fault(fault);
  }
}

void supervisor::announce(const outage_news& news) {
  for (const replica& each : replicas_) {
    caf::anon_send(each.scheduler, news);
  }
}

}  // namespace troupe
