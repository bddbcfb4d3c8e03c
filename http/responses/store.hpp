#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

namespace troupe {

/// The messages that one response added to a conversation. It shares the turns before it with
/// their responses, so a chain takes memory in proportion to its length.
class stored_turn;

/// The messages up to and with `last`, as a `message_list` writes them.
std::string conversation_until(const stored_turn& last);

/// The latest responses, for any thread. Ids are those of `owned_id`.
class response_store {
public:
  static constexpr std::size_t default_limit_bytes = std::size_t{256} << 20;

  explicit response_store(std::size_t limit_bytes = default_limit_bytes)
      : limit_bytes_(limit_bytes) {}

  /// Past the limit, the oldest responses are forgotten. Their turns stay, and count, while a later
  /// response or an open request continues them.
  void add(std::string id, std::string response_json, std::shared_ptr<const stored_turn> previous,
           std::string messages_json);

  /// These throw `error` for an id that is unknown or forgotten.
  std::shared_ptr<const stored_turn> turn_to_continue(std::string_view id) const;
  std::string response_json(std::string_view id) const;
  void remove(std::string_view id);

  std::size_t size_bytes() const { return responses_bytes_ + *turns_bytes_; }

private:
  struct entry {
    std::string id;
    std::string response_json;
    std::shared_ptr<const stored_turn> turn;
  };
  using place = std::list<entry>::const_iterator;

  place find(std::string_view id, const char* param) const;
  void forget(place response);

  std::size_t limit_bytes_;
  std::atomic<std::size_t> responses_bytes_ = 0;
  /// A turn takes itself off this when its last holder lets go, which may outlive the store.
  std::shared_ptr<std::atomic<std::size_t>> turns_bytes_ =
      std::make_shared<std::atomic<std::size_t>>(0);

  mutable std::mutex mutex_;
  std::list<entry> oldest_first_;
  std::unordered_map<std::string_view, place> by_id_;
};

}  // namespace troupe
