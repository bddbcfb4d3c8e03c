#pragma once

#include <functional>
#include <thread>

#include "actors/metrics.hpp"
#include "actors/replica.hpp"
#include "base/structured_log.hpp"
#include "base/worker_host.hpp"

namespace troupe {

/// Replaces a worker process that is lost, while the schedulers hold on to their sequences. It has
/// a thread of its own, since it does nothing but wait.
class supervisor {
public:
  /// `on_return` is called whenever the work goes on.
  supervisor(std::string model_name, worker_host& host, const replica_list& replicas, metrics& into,
             std::function<void()> on_return);

private:
  void watch(const std::stop_token& stop);
  bool bring_back(const std::stop_token& stop);
  void start_anew(const std::stop_token& stop);
  void have_all_let_go(const worker_loss& loss);
  void report(log_level level, std::string_view message) const;
  void set_fault(const std::string& fault);
  void announce(const outage_news& news);

  std::string model_name_;
  worker_host& host_;
  const replica_list& replicas_;
  metrics& metrics_;
  std::function<void()> on_return_;
  std::jthread thread_;
};

}  // namespace troupe
