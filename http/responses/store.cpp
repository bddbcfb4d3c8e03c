#include "http/responses/store.hpp"

#include <fmt/core.h>

#include <vector>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "base/owned_id.hpp"
#include "http/translation/message_list.hpp"

namespace troupe {
namespace {

/// More than the nodes, the id and the allocator's headers of an entry or a turn take.
constexpr std::size_t bookkeeping_bytes = 256;

std::size_t cost_of(const std::string& text) {
  return text.capacity() + bookkeeping_bytes;
}

}  // namespace

class stored_turn {
public:
  stored_turn(std::shared_ptr<const stored_turn> previous, std::string messages_json,
              std::shared_ptr<std::atomic<std::size_t>> total_bytes)
      : previous_(std::move(previous)),
        messages_json_(std::move(messages_json)),
        total_bytes_(std::move(total_bytes)) {
    *total_bytes_ += cost_of(messages_json_);
  }
  stored_turn(const stored_turn&) = delete;
  stored_turn& operator=(const stored_turn&) = delete;

  ~stored_turn() {
    *total_bytes_ -= cost_of(messages_json_);
    // Each turn is let go while the one before it is held, or a long chain would unwind by
    // recursion and overflow the stack.
    while (previous_.use_count() == 1) {
      previous_ = std::shared_ptr(previous_->previous_);
    }
  }

  const stored_turn* previous() const { return previous_.get(); }
  const std::string& messages_json() const { return messages_json_; }

private:
  std::shared_ptr<const stored_turn> previous_;
  std::string messages_json_;
  std::shared_ptr<std::atomic<std::size_t>> total_bytes_;
};

std::string conversation_until(const stored_turn& last) {
  std::vector<const stored_turn*> turns;
  for (const stored_turn* turn = &last; turn != nullptr; turn = turn->previous()) {
    turns.push_back(turn);
  }
  std::string messages;
  for (; !turns.empty(); turns.pop_back()) {
    append_json_items(messages, turns.back()->messages_json());
  }
  return messages;
}

void response_store::add(std::string id, std::string response_json,
                         std::shared_ptr<const stored_turn> previous, std::string messages_json) {
  response_json.shrink_to_fit();
  messages_json.shrink_to_fit();
  auto turn = std::make_shared<const stored_turn>(std::move(previous), std::move(messages_json),
                                                  turns_bytes_);
  const std::lock_guard lock(mutex_);
  const auto added = oldest_first_.insert(
      oldest_first_.end(), {std::move(id), std::move(response_json), std::move(turn)});
  by_id_.emplace(added->id, added);
  responses_bytes_ += cost_of(added->response_json);
  while (size_bytes() > limit_bytes_ && !oldest_first_.empty()) {
    forget(oldest_first_.begin());
  }
}

std::shared_ptr<const stored_turn> response_store::turn_to_continue(std::string_view id) const {
  const std::lock_guard lock(mutex_);
  return find(id, "previous_response_id")->turn;
}

std::string response_store::response_json(std::string_view id) const {
  const std::lock_guard lock(mutex_);
  return find(id, "")->response_json;
}

void response_store::remove(std::string_view id) {
  const std::lock_guard lock(mutex_);
  forget(find(id, ""));
}

response_store::place response_store::find(std::string_view id, const char* param) const {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) {
    throw error(error_kind::not_found,
                fmt::format("no stored response has the id '{}'; the server keeps only the latest "
                            "that ended with 'store' true, and none over a restart",
                            excerpt(without_owner(id))),
                param);
  }
  return found->second;
}

void response_store::forget(place response) {
  responses_bytes_ -= cost_of(response->response_json);
  by_id_.erase(response->id);
  oldest_first_.erase(response);
}

}  // namespace troupe
