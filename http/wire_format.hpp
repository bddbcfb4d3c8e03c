#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "engine/request.hpp"
#include "engine/served_model.hpp"
#include "engine/stream_event.hpp"

namespace troupe {

/// Turns a stream's events into server-sent events. It runs on the I/O thread, once per token.
class event_writer {
public:
  virtual ~event_writer() = default;

  virtual void begin(stream_accepted accepted) = 0;

  /// Both append to `out`. The delta with the summary, or the failure, also ends the stream.
  virtual void write(const choice_delta& delta, std::string& out) = 0;
  virtual void write_failure(const error_info& failure, std::string& out) = 0;
};

/// Gathers a stream's events into one JSON reply.
class reply_collector {
public:
  virtual ~reply_collector() = default;

  virtual void begin(stream_accepted accepted) = 0;
  virtual void add(choice_delta delta) = 0;

  /// Is called after the last delta, off the I/O thread.
  virtual std::string to_json() const = 0;
};

/// What a request's body asks for.
struct generation_call {
  generation_request request;
  std::variant<std::shared_ptr<event_writer>, std::shared_ptr<reply_collector>> output;
};

/// All that sets one API that runs the model apart from another.
struct wire_format {
  std::string_view id_prefix;
  /// Runs off the I/O thread, and throws `error` for a bad body.
  std::function<generation_call(std::string_view body, const served_model& model,
                                const std::string& reply_id)>
      read;
};

}  // namespace troupe
