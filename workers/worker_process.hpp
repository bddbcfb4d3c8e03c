#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "base/time.hpp"
#include "base/worker_host.hpp"
#include "workers/child_process.hpp"
#include "workers/line.hpp"
#include "workers/protocol.hpp"

namespace troupe {

struct worker_setup {
  child_command command;
  line_layout layout;
  std::chrono::seconds patience{};  ///< For a step, or any other call.
};

/// One worker, from its start to its end, as the server sees it. Once it is lost, all calls throw
/// `error`. Each line is for one thread at a time, and all else for any.
class worker_process {
public:
  /// Throws `error`.
  worker_process(const worker_setup& setup, std::span<const descriptor> page_tables);
  /// One that is not lost gets time to end by itself.
  ~worker_process();

  /// For loading, on the control line. The worker's error is thrown as it is.
  wire_reader converse(const wire_writer& message, std::optional<duration> patience);

  /// A failure that the worker replies with loses it.
  wire_reader call(int line, const wire_writer& request);
  /// Such a failure is only thrown.
  wire_reader attempt(int line, const wire_writer& request);

  /// Gives it up if a step has taken so long.
  void check_patience(int line, duration waited);
  /// Kills it. The first loss counts.
  void give_up(worker_loss loss);

  std::optional<worker_loss> await_loss(const std::stop_token& stop);
  /// Whether the process has gone, and so has given back its memory.
  bool await_end(duration patience, const std::stop_token& stop = {});

private:
  wire_reader exchange(int line, const wire_writer& request, const line::delay_handler& on_delay);
  void check_it_answers();
  void note_end(int status);
  void hang_up();

  line_layout layout_;
  std::chrono::seconds patience_;
  std::vector<line> lines_;
  std::mutex control_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<worker_loss> loss_;
  bool has_ended_ = false;

  std::optional<child_process> child_;
};

}  // namespace troupe
