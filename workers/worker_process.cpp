#include "workers/worker_process.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

namespace troupe {
namespace {

/// A thread that does nothing else answers, so only a frozen process takes so long.
constexpr std::chrono::seconds longest_silence{10};
constexpr std::chrono::seconds time_to_exit{7};

worker_loss loss_of(int status) {
  if (WIFEXITED(status)) {
    return {fmt::format("the worker has exited with status {}", WEXITSTATUS(status))};
  }
  if (WTERMSIG(status) == SIGKILL) {
    return {"the worker was killed, perhaps for lack of memory", /*is_doubtful=*/true};
  }
  const char* name = sigabbrev_np(WTERMSIG(status));
  return {fmt::format("the worker has crashed with SIG{}", name != nullptr ? name : "RT")};
}

void throw_any_failure(wire_reader& reply) {
  if (auto failure = reply.take<error_info>(); !failure.message.empty()) {
    throw error(std::move(failure));
  }
}

}  // namespace

worker_process::worker_process(const worker_setup& setup, std::span<const descriptor> page_tables)
    : layout_(setup.layout), patience_(setup.patience) {
  std::vector<descriptor> far_ends;
  std::vector<int> numbers;
  for (int index = 0; index < setup.layout.lines(); ++index) {
    auto [near, far] = line::make_pair();
    lines_.push_back(std::move(near));
    numbers.push_back(far_ends.emplace_back(std::move(far)).number());
  }
  for (const descriptor& table : page_tables) {
    numbers.push_back(table.number());
  }
  child_.emplace(setup.command, numbers, [this](int status) { note_end(status); });
}

worker_process::~worker_process() {
  hang_up();
  await_end(time_to_exit);
}

wire_reader worker_process::converse(const wire_writer& message, std::optional<duration> patience) {
  const std::scoped_lock lock(control_);
  std::chrono::seconds waited{};
  wire_reader reply = exchange(line_layout::control, message, [&] {
    if (patience && ++waited > *patience) {
      give_up({fmt::format("the worker has not loaded the model within {} s", waited.count())});
    }
  });
  throw_any_failure(reply);
  return reply;
}

wire_reader worker_process::call(int line, const wire_writer& request) {
  try {
    return attempt(line, request);
  } catch (const error& failure) {
    give_up({.cause = std::string("the device has failed: ") + failure.what(),
             .replica = layout_.replica_on(line)});
    throw;
  }
}

wire_reader worker_process::attempt(int line, const wire_writer& request) {
  // Counted, not read off the clock, which would go on while both processes are suspended.
  std::chrono::seconds waited{};
  wire_reader reply = exchange(line, request, [&] {
    check_it_answers();
    check_patience(line, ++waited);
  });
  throw_any_failure(reply);
  return reply;
}

void worker_process::check_patience(int line, duration waited) {
  if (waited >= patience_) {
    give_up({.cause = fmt::format("a step has not ended within {} s (--worker-timeout-seconds)",
                                  patience_.count()),
             .replica = layout_.replica_on(line)});
  }
}

void worker_process::give_up(worker_loss loss) {
  {
    const std::scoped_lock lock(mutex_);
    if (!loss_) {
      loss_ = std::move(loss);
    }
  }
  changed_.notify_all();
  child_->kill();
  hang_up();
}

std::optional<worker_loss> worker_process::await_loss(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop, [&] { return loss_.has_value(); });
  return stop.stop_requested() ? std::nullopt : loss_;
}

bool worker_process::await_end(duration patience, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, stop, patience, [&] { return has_ended_; });
}

wire_reader worker_process::exchange(int line, const wire_writer& request,
                                     const line::delay_handler& on_delay) {
  troupe::line& used = lines_.at(line);
  // A worker that has failed to load may have left its cause before it closed the line.
  used.send(request, on_delay);
  if (std::optional<wire_reader> reply = used.receive(on_delay)) {
    return *std::move(reply);
  }
  // Its lines close a moment before its status is known.
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, time_to_exit, [&] { return loss_.has_value(); });
  lock.unlock();
  give_up({"the worker has closed its connection"});
  throw error(error_kind::unavailable, await_loss({})->cause);
}

void worker_process::check_it_answers() {
  const std::scoped_lock lock(control_);
  const auto limit = std::min(longest_silence, patience_);
  std::chrono::seconds waited{};
  const auto on_delay = [&] {
    if (++waited >= limit) {
      give_up({fmt::format("the worker has been frozen for {} s", limit.count()),
               /*is_doubtful=*/true});
    }
  };
  if (line& control = lines_[line_layout::control]; control.send(wire_writer(), on_delay)) {
    control.receive(on_delay);
  }
}

void worker_process::note_end(int status) {
  {
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
    if (!loss_) {
      loss_ = loss_of(status);
    }
  }
  changed_.notify_all();
}

void worker_process::hang_up() {
  for (line& each : lines_) {
    each.hang_up();
  }
}

}  // namespace troupe
