#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/sequence.hpp"

namespace troupe {

/// Stands for a stretch of a prompt. A collision can only send a request to a colder cache.
struct prefix_mark {
  std::uint64_t hash = 0;  ///< Of the scope, and of all tokens up to the stretch's end.
  int tokens = 0;
};

/// What routing needs of a request. It is small however long the prompts are.
struct request_outline {
  int sequences = 0;
  std::int64_t tokens = 0;  ///< Of the prompts that have been marked.
  std::vector<prefix_mark> marks;
};

request_outline outline_of(std::span<const sequence_spec> sequences);

/// A guess at what one cache holds: the latest prompts that went to it.
class prefix_memory {
public:
  explicit prefix_memory(std::int64_t capacity_tokens) : spare_tokens_(capacity_tokens) {}

  std::int64_t known_tokens(std::span<const prefix_mark> marks) const;
  void note(std::span<const prefix_mark> marks);

private:
  std::int64_t spare_tokens_;
  std::list<prefix_mark> by_age_;  ///< From the oldest.
  std::unordered_map<std::uint64_t, std::list<prefix_mark>::iterator> by_hash_;
};

/// Sends a request where most of its prefix is, unless that replica is much busier than another.
class replica_router {
public:
  /// Both limits are each replica's. `cache_tokens` is 0 if requests share no prefixes.
  replica_router(int replicas, std::int64_t cache_tokens, int max_unfinished);

  /// A replica that has failed, or else one with a full queue, is the last resort.
  int choose(const request_outline& request, const std::vector<bool>& has_failed) const;

  /// Its sequences count as the replica's load until they `finish`.
  void assign(int replica, const request_outline& request);
  void finish(int replica, int sequences) { replicas_.at(replica).unfinished -= sequences; }

private:
  struct replica_view {
    prefix_memory prefixes;
    int unfinished = 0;
    std::uint64_t last_turn = 0;
  };

  bool has_room(const replica_view& view, const request_outline& request) const {
    return view.unfinished + request.sequences <= max_unfinished_;
  }

  std::vector<replica_view> replicas_;
  int max_unfinished_;
  std::uint64_t turns_ = 0;
};

}  // namespace troupe
