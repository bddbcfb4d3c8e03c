#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "actors/context_client.hpp"
#include "actors/replica.hpp"
#include "engine/replica_router.hpp"

namespace troupe {

/// The router, for the threads of encoders and streams. It is locked only for work on an outline.
struct shared_router {
  replica_router core;
  std::mutex mutex;
};

/// One request's way to a replica. Its encoder finds the way, and then leaves it to the stream.
class stream_route {
public:
  /// Only `router` has to outlive it; the others serve the encoder's calls.
  stream_route(shared_router& router, const replica_list& replicas, context_directory& directory,
               adapter_lease adapter)
      : router_(router), replicas_(replicas), directory_(directory), adapter_(std::move(adapter)) {}
  stream_route(const stream_route&) = delete;
  stream_route& operator=(const stream_route&) = delete;
  ~stream_route() { finish(unfinished_); }

  // For the encoder. They may wait for actors.

  /// Ties the request to the context's replica. Throws `error` if there is no such context.
  context_snapshot continue_context(const std::string& id);
  void choose(const generation_request& request, std::span<const sequence_spec> sequences);

  // For the stream, once it has its `encoded_request`.

  const scheduler_actor& scheduler() const { return scheduler_; }
  void finish(int sequences);
  /// Any new context has been made by now, or never will be.
  void free_context_id() { site_.reset(); }

private:
  shared_router& router_;
  const replica_list& replicas_;
  context_directory& directory_;
  adapter_lease adapter_;  ///< Ends only after the stream has withdrawn its sequences.
  std::optional<int> replica_;
  scheduler_actor scheduler_;
  std::shared_ptr<const context_site> site_;
  int unfinished_ = 0;  ///< That the router counts.
};

}  // namespace troupe
