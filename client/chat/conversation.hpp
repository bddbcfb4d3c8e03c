#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/chat/chat.hpp"
#include "client/requests.hpp"
#include "client/transfer_pool.hpp"

namespace troupe {

struct received_answer;

/// The turns so far, and the server that adds to them.
class conversation {
public:
  /// Throws `error` if no server is there.
  explicit conversation(chat_options options);

  const std::string& model() const { return options_.client.model; }

  void clear();
  void restart_with(std::string_view system_prompt);

  /// Prints the answer. A question that fails, or is stopped before any answer, is forgotten.
  std::optional<client_failure> ask(std::string question);

private:
  received_answer receive();

  chat_options options_;
  server_url api_;
  transfer_pool pool_;
  std::vector<chat_turn> turns_;
};

}  // namespace troupe
