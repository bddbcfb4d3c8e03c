#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "http/wire_format.hpp"

namespace troupe {

struct written_events {
  std::string text;
  int deltas = 0;
  bool is_last = false;
};

/// Keeps the events of a stream whose deltas are too bulky for the I/O thread, until another thread
/// writes them. The stream's credit bounds it.
class event_backlog {
public:
  explicit event_backlog(std::shared_ptr<event_writer> writer) : writer_(std::move(writer)) {}

  void add(choice_delta delta);

  /// It takes the place of the deltas that wait.
  void fail(error_info failure);

  bool empty() const;

  /// The oldest events, up to about a megabyte of them. One thread at a time may call it.
  written_events write();

private:
  std::optional<stream_event> take();

  std::shared_ptr<event_writer> writer_;
  mutable std::mutex mutex_;
  std::deque<stream_event> waiting_;
};

}  // namespace troupe
