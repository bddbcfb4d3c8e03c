#pragma once

#include <cstddef>

#include "base/job_queue.hpp"
#include "http/message.hpp"
#include "http/request_record.hpp"
#include "http/server_options.hpp"

namespace troupe {

/// Writes a line for each finished request. It has a thread of its own, so that a log which is read
/// slowly holds up no stream. Destruction waits for the lines that are left.
class request_log {
public:
  explicit request_log(const request_log_options& options) : options_(options) {}
  request_log(const request_log&) = delete;
  request_log& operator=(const request_log&) = delete;
  ~request_log();

  request_record begin(const http_request& request) const;
  void finish(request_record record);

private:
  /// Lines past it are lost, and a later one tells how many.
  static constexpr std::size_t max_waiting_bytes = std::size_t{16} << 20;

  request_log_options options_;
  job_queue writer_{1, max_waiting_bytes};
};

}  // namespace troupe
