#pragma once

#include <functional>
#include <memory>
#include <string>

#include "actors/block_feed.hpp"
#include "actors/context_service.hpp"
#include "engine/request.hpp"
#include "engine/served_model.hpp"
#include "engine/stream_event.hpp"

namespace troupe {

/// The reader's end of a stream. Destroying it cancels the stream.
class stream_handle {
public:
  virtual ~stream_handle() = default;

  /// Tells that the reader has passed on `count` more deltas. A stream runs only a bounded number
  /// of tokens ahead of this, so a reader that stops pauses its own sequences and no others.
  virtual void acknowledge(int count) = 0;

  /// Ends the stream with an error of kind `cancelled`, unless it has ended already.
  virtual void cancel() = 0;
};

/// Is called on an actor's thread, for one event at a time, and must neither block nor throw.
/// It may still be called after the handle is gone.
using stream_sink = std::function<void(stream_event)>;

struct adapter_request {
  std::string name;
  std::string path;
  bool replaces = false;  ///< Whether the name may be in use.
};

/// The actors as the HTTP layer sees them. Any thread may call, and only `load_adapter` blocks.
class generation_service {
public:
  virtual ~generation_service() = default;

  virtual const served_model& model() const = 0;
  virtual std::unique_ptr<stream_handle> open(generation_request request, stream_sink sink) = 0;

  virtual context_service& contexts() = 0;

  // Both throw `error`, and then leave the model's adapters as they were.
  virtual void load_adapter(const adapter_request& request) = 0;
  virtual void unload_adapter(const std::string& name) = 0;

  /// For a request with this model's fingerprint. Throws `error` if the cache shares nothing.
  virtual std::unique_ptr<block_feed> open_feed(const prefill_request& request) = 0;

  /// Why it cannot generate; empty if it can.
  virtual std::string fault() const = 0;

  /// In Prometheus' text format.
  virtual std::string metrics() const = 0;
};

}  // namespace troupe
